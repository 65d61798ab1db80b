import resource
import subprocess
import sys
import zlib

import numpy as np
import pytest
from gguf import GGMLQuantizationType, GGUFReader, GGUFValueType
from yolo_checkpoints import make_detector, save_checkpoint

from snellen_convert.cli import main
from snellen_convert.convert import convert
from snellen_convert.model_file import read_model


@pytest.fixture
def checkpoint(tmp_path):
    return save_checkpoint({"model": make_detector(2, 6, adaptive=True)}, tmp_path / "my model.pt")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.gguf"


@pytest.mark.parametrize(("options", "dtype"), [([], np.float32), (["--half"], np.float16)])
def test_the_file_holds_the_model(checkpoint, output, options, dtype):
    assert main([str(checkpoint), str(output), *options]) == 0
    written, expected = read_model(output), convert(checkpoint)
    assert (written.name, written.settings) == ("my model", expected.settings)
    for name, (weight, bias) in expected.convolutions.items():
        assert np.array_equal(written.convolutions[name].weight, weight.astype(dtype))
        assert np.array_equal(written.convolutions[name].bias, bias.astype(np.float32))


def test_the_types_and_the_checksum_follow_the_format(checkpoint, output):
    main([str(checkpoint), str(output), "--half"])
    reader = GGUFReader(output, "c")
    assert reader.fields["rayolo.scale_heights"].types == [GGUFValueType.ARRAY, GGUFValueType.UINT32]
    assert reader.fields["rayolo.anchors"].types == [GGUFValueType.ARRAY, GGUFValueType.FLOAT32]
    assert reader.fields["rayolo.enlarge"].types == [GGUFValueType.BOOL]
    assert [tensor.tensor_type for tensor in reader.tensors[:2]] == [
        GGMLQuantizationType.F16,
        GGMLQuantizationType.F32,
    ]
    field = reader.fields["snellen.checksum"]
    checksum = field.contents()
    field.parts[-1][0] = 0
    assert zlib.crc32(reader.data) == checksum


def test_a_checkpoint_needs_no_other_formats_library(checkpoint, output):
    others = {"torch", "onnx", "safetensors", "google.protobuf"}
    code = f"import sys, snellen_convert.cli as cli; sys.exit(cli.main() or len({others} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code, checkpoint, output]).returncode == 0


@pytest.mark.parametrize(("value", "message"), [(float("nan"), "NaN"), (1e6, "too large for float16")])
def test_a_weight_that_cannot_be_stored_is_refused(tmp_path, output, capsys, value, message):
    model = make_detector()
    model.model[-1].m[1].weight.data[0] = value
    assert main([str(save_checkpoint(model, tmp_path / "model.pt")), str(output), "--half"]) == 1
    error = capsys.readouterr().err
    assert "model.pt: head.4.weight" in error and message in error
    assert not output.exists()


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.9999])
def test_a_full_disk_leaves_the_old_model_and_no_temporary_file(checkpoint, output, fraction):
    main([str(checkpoint), str(output)])
    size_limit = int(fraction * output.stat().st_size)
    output.write_bytes(b"old")
    result = subprocess.run(
        [sys.executable, "-c", "from snellen_convert.cli import main; exit(main())", checkpoint, output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (1, f"snellen-convert: {output}: File too large\n")
    assert output.read_bytes() == b"old"
    assert set(output.parent.iterdir()) == {checkpoint, output}


@pytest.mark.parametrize("name", ["-a, 'b' \"c\"", "模型 é.PT", "\udcff\n", "weights.onnx", "n" * 250])
def test_unusual_file_names(checkpoint, monkeypatch, name):
    monkeypatch.chdir(checkpoint.parent)
    checkpoint.rename(name)
    assert main(["--half", "--", name, f"{name}.gguf"]) == 0
    assert read_model(checkpoint.with_name(f"{name}.gguf")).architecture == "rayolo"


def test_a_link_is_written_through(checkpoint, output):
    output.symlink_to("current.gguf")
    assert main([str(checkpoint), str(output)]) == 0
    assert output.is_symlink() and read_model(output.with_name("current.gguf")).name == "my model"


@pytest.mark.parametrize("text", ["Fußgänger\nred car", "\ufeffFußgänger \r\n\r\nred car\r\n"])
def test_class_names_from_a_file(checkpoint, output, text):
    names = output.with_name("names.txt")
    names.write_bytes(text.encode())
    assert main([str(checkpoint), "--class-names", str(names), str(output)]) == 0
    assert read_model(output).settings["class_names"] == ["Fußgänger", "red car"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\nb\nc", "3 class names for 2"),
        (b"\xe9\nb", "names.txt: the class names are not"),
        (b"\n", "no class"),
    ],
)
def test_invalid_class_names_are_refused(checkpoint, output, capsys, content, message):
    output.with_name("names.txt").write_bytes(content)
    assert main([str(checkpoint), str(output), "--class-names", str(output.with_name("names.txt"))]) == 1
    assert message in capsys.readouterr().err


def test_a_missing_file_is_named_without_control_codes(tmp_path, output, capsys):
    assert main([str(tmp_path / "\x1b[2J.pt"), str(output)]) == 1
    assert r"\x1b[2J.pt: No such file" in capsys.readouterr().err


def test_dfqa_options_are_refused_for_a_detector(checkpoint, output, capsys):
    assert main([str(checkpoint), str(output), "--head-padding", "0"]) == 1
    assert "do not apply" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["itself", "symlink", "hard link", "second input", "directory"])
def test_only_a_model_is_ever_overwritten(checkpoint, output, target):
    before = checkpoint.read_bytes()
    if target == "symlink":
        output.symlink_to(checkpoint)
    elif target == "hard link":
        output.hardlink_to(checkpoint)
    elif target == "directory":
        output.mkdir()
    elif target == "second input":
        output = output.with_name("weights.caffemodel")
        output.write_bytes(b"weights")
    else:
        output = checkpoint
    with pytest.raises(SystemExit) as exit_info:
        main([str(checkpoint), str(output)])
    assert exit_info.value.code == 2
    assert checkpoint.read_bytes() == before
