import io

import numpy as np
import pytest
from PIL import Image

from crossview.data.pictures.images import jpeg_thumbnail, read_image
from crossview.matching.conditions import picture_facts


def test_a_thumbnail_has_nearly_the_facts_of_its_original(unseen):
    original = np.asarray(Image.fromarray(read_image(min(unseen.rglob("*.png")))).resize((192, 512)))
    thumbnail = np.asarray(Image.open(io.BytesIO(jpeg_thumbnail(original))))
    assert picture_facts([thumbnail]) == pytest.approx(picture_facts([original]), rel=0.15)
