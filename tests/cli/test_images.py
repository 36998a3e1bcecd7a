"""Images against Pillow, which is what torchvision's transforms call."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.command import CLI_DATA, refusal, sprat

ECHO = CLI_DATA / "echo.pte"
HEIGHT, WIDTH = 28, 35
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def picture(height=HEIGHT, width=WIDTH):
    coarse = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def prepared(path, *arguments):
    sprat("run", ECHO, "-i", path, "-o", path.parent, *arguments)
    return np.load(path.parent / "output0.npy")[0]


def assert_pixels(path, expected, *arguments, within=0):
    pixels = prepared(path, "--method", "pixels", *arguments)
    np.testing.assert_allclose(pixels.astype(int), np.asarray(expected).astype(int), atol=within, rtol=0)


def central(image):
    left, top = round((image.width - WIDTH) / 2), round((image.height - HEIGHT) / 2)
    return image.crop((left, top, left + WIDTH, top + HEIGHT))


@pytest.mark.parametrize(
    ("size", "flags", "resized"),
    [
        ((200, 333), [], (32, 53)),
        ((333, 200), [], (66, 40)),
        ((9, 14), [], (32, 49)),
        ((200, 333), ["--resize", 45], (45, 74)),
        ((200, 333), ["--resize", "28x35"], (28, 35)),
    ],
)
def test_resize_and_crop(tmp_path, size, flags, resized):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    noise.save(tmp_path / "x.png")
    expected = central(noise.resize(resized[::-1], Image.Resampling.BILINEAR))
    assert_pixels(tmp_path / "x.png", expected, *flags)


@pytest.mark.parametrize(
    ("flags", "formula"),
    [
        ([], lambda x: (x / 255 - MEAN) / STD),
        (["--bgr"], lambda x: ((x / 255 - MEAN) / STD)[..., ::-1]),
        (["--normalize", "unit"], lambda x: x / 255),
        (["--normalize", "signed"], lambda x: x / 127.5 - 1),
        (["--normalize", "none"], lambda x: x),
        (["--mean", "0.1,0.2,0.3", "--std", 0.5], lambda x: (x / 255 - [0.1, 0.2, 0.3]) / 0.5),
    ],
)
def test_normalisation(tmp_path, flags, formula):
    picture().save(tmp_path / "x.png")
    expected = formula(np.asarray(picture(), float)).transpose(2, 0, 1)
    np.testing.assert_allclose(prepared(tmp_path / "x.png", *flags), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "P", "1"])
def test_png_modes(tmp_path, mode):
    picture().convert(mode).save(tmp_path / "x.png")
    assert_pixels(tmp_path / "x.png", Image.open(tmp_path / "x.png").convert("RGB"))


def test_sixteen_bit_png(tmp_path):
    grey = picture().convert("L")
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(tmp_path / "x.png")
    assert_pixels(tmp_path / "x.png", grey.convert("RGB"))


@pytest.mark.parametrize(
    ("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False), ("CMYK", False)]
)
def test_jpeg_modes(tmp_path, mode, progressive):
    picture().convert(mode).save(tmp_path / "x.jpg", progressive=progressive, quality=95, subsampling=0)
    assert_pixels(tmp_path / "x.jpg", Image.open(tmp_path / "x.jpg").convert("RGB"), within=3)


@pytest.mark.parametrize("subsampling", ["4:2:2", "4:2:0"])
def test_jpegs_as_cameras_write_them(tmp_path, subsampling):
    picture(100, 125).save(tmp_path / "x.jpg", subsampling=subsampling)
    expected = central(Image.open(tmp_path / "x.jpg").resize((40, 32), Image.Resampling.BILINEAR))
    assert_pixels(tmp_path / "x.jpg", expected, within=2)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_a_jpeg_that_is_cut_off_is_refused_as_by_pillow(tmp_path, progressive, kept):
    path = tmp_path / "x.jpg"
    picture(200, 333).save(path, progressive=progressive)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(OSError, match="truncated"):
        Image.open(path).load()
    assert "cut off" in refusal("run", ECHO, "-i", path)["message"]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["x.jpg", "x.png"])
def test_exif_orientation(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[0x112] = orientation
    stored = picture() if orientation < 5 else picture(WIDTH, HEIGHT)
    stored.save(tmp_path / name, exif=exif, quality=95, subsampling=0)
    assert_pixels(tmp_path / name, ImageOps.exif_transpose(Image.open(tmp_path / name)), within=3)


def test_a_grey_model_gets_luminance(tmp_path):
    picture(28, 28).save(tmp_path / "x.png")
    expected = np.asarray(picture(28, 28).convert("L")) / 255
    np.testing.assert_allclose(prepared(tmp_path / "x.png", "--method", "grey")[0], expected, atol=1e-6)


def test_it_says_what_it_applied(tmp_path):
    picture(200, 333).save(tmp_path / "x.png")
    said = sprat("run", ECHO, "-i", tmp_path / "x.png").stderr
    assert all(words in said for words in ["200x333", "resized to 32x53", "28x35", "mean 0.485,0.456,0.406"])


def test_unusable_images_are_refused(tmp_path):
    path = tmp_path / "x.png"
    picture().save(path)
    assert "cannot be cropped" in refusal("run", ECHO, "-i", path, "--resize", 10)["message"]
    assert "not one image" in refusal("run", ECHO, "-i", path, "--method", "integers")["message"]
    path.write_bytes(path.read_bytes()[:100])
    assert "cut off" in refusal("run", ECHO, "-i", path)["message"]
    picture().save(tmp_path / "x.gif")
    assert "JPEG" in refusal("run", ECHO, "-i", tmp_path / "x.gif")["message"]
