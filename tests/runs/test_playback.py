import math
import struct
import zlib

import numpy as np
import pytest

from faultstream.events import Frame
from faultstream.runs.playback import Checksum
from faultstream.values import Values


@pytest.mark.parametrize("values", [[0.5, None], [0.5, math.nan], Values(np.array([0.5, 7, np.nan])[::2])])
def test_the_checksum_is_the_one_that_stored_inputs_hold_however_the_values_are_kept(values):
    checksum = Checksum()
    list(
        checksum.over(Frame(run="r", source="s", time=t, series=("a", "b"), values=values) for t in (1, 2.5))
    )
    assert checksum.value == zlib.crc32(struct.pack("6d", 1, 0.5, math.nan, 2.5, 0.5, math.nan))
