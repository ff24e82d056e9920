"""From a video, with or without a tracker's output, to crops and their manifest, or to lasting ids."""
