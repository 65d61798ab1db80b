import stat
import subprocess
import sys

import numpy as np
import pytest
from gguf import GGUFReader, GGUFValueType

from snellen_convert.errors import ConversionError
from snellen_convert.model_file import DETECTOR, Convolution, ModelFile, read_model, write_model
from snellen_convert.support import atomic_path, printable, write_atomically

CONVOLUTION = Convolution(np.ones((30, 4, 1, 1), np.float32), np.zeros(30, np.float32))
SETTINGS = {
    "stem_stride": 4,
    "activation": "leaky_relu",
    "leaky_relu_slope": 0.125,
    "object_sizes": [16, 400],
}


@pytest.fixture
def path(tmp_path):
    write_model(ModelFile(DETECTOR, SETTINGS, {"landmarks.2": CONVOLUTION}), tmp_path / "model.gguf")
    return tmp_path / "model.gguf"


def test_version_2_keys_have_the_documented_names_and_types(path):
    fields = GGUFReader(path).fields
    assert (fields["general.architecture"].contents(), fields["snellen.format_version"].contents()) == (
        "rayolo",
        2,
    )
    assert [fields[f"rayolo.{key}"].types[-1] for key in SETTINGS] == [
        GGUFValueType.UINT32,
        GGUFValueType.STRING,
        GGUFValueType.FLOAT32,
        GGUFValueType.FLOAT32,
    ]
    assert read_model(path).settings == SETTINGS


def test_a_newer_version_is_refused(path):
    reader = GGUFReader(path, "r+")
    reader.fields["snellen.format_version"].parts[-1][0] = 3
    reader.data.flush()
    with pytest.raises(ConversionError, match="format_version is 3; expected 1 to 2"):
        read_model(path)


def test_an_interrupted_write_changes_nothing(path):
    content = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_bytes(b"partial")
        raise KeyboardInterrupt
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], content)


def test_a_replaced_file_keeps_its_permissions(path):
    path.chmod(0o600)
    write_atomically(path, b"new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (0o600, b"new")


def test_printable_escapes_only_control_characters_and_invalid_bytes():
    assert printable("é 人\x1b\n\udcff") == "é 人\\x1b\\n\\udcff"


def test_a_missing_extra_is_reported_without_a_traceback():
    code = "import sys; sys.modules['jinja2'] = None; from snellen_study.cli import main; main()"
    assert b"--resolutions" in subprocess.check_output([sys.executable, "-c", code, "--help"])
    result = subprocess.run(
        [sys.executable, "-c", code, ".", "--model=m", "--out=o"], capture_output=True, text=True
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "'jinja2' is not installed" in result.stderr and "[study]" in result.stderr
