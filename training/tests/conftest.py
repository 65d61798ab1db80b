"""Fixtures that several test files use."""

import numpy as np
import pytest
from scipy.io import savemat


def make_cells(*values):
    """A MATLAB cell array of one column."""
    cells = np.empty((len(values), 1), object)
    for index, value in enumerate(values):
        cells[index, 0] = value
    return cells


@pytest.fixture
def write_wider_labels(tmp_path):
    def write_labels(split, names, boxes, invalid_flags):
        """Gives each named photo of the directory `event` the same rows of x, y, width and height."""
        document = {
            "event_list": make_cells("event"),
            "file_list": make_cells(make_cells(*names)),
            "face_bbx_list": make_cells(make_cells(*[boxes] * len(names))),
            "invalid_label_list": make_cells(make_cells(*[invalid_flags] * len(names))),
        }
        (tmp_path / "wider_face_split").mkdir()
        savemat(tmp_path / f"wider_face_split/wider_face_{split}.mat", document)

    return write_labels
