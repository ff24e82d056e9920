"""Deciding who is who from vectors and facts about their pictures: calibration, open-set scores and groups."""
