"""Opening a label in the labeller, and marking it as done again, never moves a box."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ssal_nb.data.dataset import Label
from ssal_nb.explore.keyframes import Actor, exactly_keyed, finished, to_actors, to_draft

sides = st.tuples(st.integers(0, 2000), st.integers(0, 2000), st.integers(1, 900), st.integers(1, 900))
boxes = sides.map(lambda box: [box[0], box[1], box[0] + box[2], box[1] + box[3]])


@st.composite
def actors(draw):
    keys = sorted(draw(st.dictionaries(st.integers(0, 1500), boxes, min_size=1, max_size=8)).items())
    start, end = draw(st.integers(0, keys[0][0])), keys[-1][0] + draw(st.integers(1, 50))
    return Actor(label="wave", start=start, end=end, keys=keys)


@given(actors())
def test_a_draft_and_a_label_give_back_their_boxes(actor):
    label = finished([actor], Label())
    (tube,) = label.tubes
    assert (tube.start, tube.end, tube.sparse) == (actor["start"], actor["end"], False)
    assert all(tube.boxes[frame - tube.start].tolist() == box for frame, box in actor["keys"])

    (drafted,) = finished(to_actors(to_draft([actor])), Label()).tubes
    assert np.array_equal(drafted.boxes, tube.boxes)

    reopened = to_actors(label, exactly_keyed)
    assert len(reopened[0]["keys"]) <= 2 * len(actor["keys"])
    assert np.abs(finished(reopened, Label()).tubes[0].boxes - tube.boxes).max() < 0.03
    assert np.array_equal(finished(reopened, label).tubes[0].boxes, tube.boxes)
