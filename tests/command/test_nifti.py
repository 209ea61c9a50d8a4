"""NIfTI, against nibabel."""

import gzip

import nibabel
import numpy as np
import pytest
import tifffile

import tiletool
from tests.command.running import files_in, noise, reduce, resample, run, save

TURN = nibabel.eulerangles.euler2mat(0.3, -0.2, 0.1)
OBLIQUE = nibabel.affines.from_matvec(TURN @ np.diag([-2, 1.5, 3]), [90, -120, -70])
SCAN = noise(30, 41, 12, dtype=np.int16)


def save_scan(path, samples=SCAN, kind=nibabel.Nifti1Image, order="<"):
    image = kind(samples, OBLIQUE, kind.header_class(endianness=order), dtype=samples.dtype)
    image.set_qform(OBLIQUE, "scanner")
    image.to_filename(path)
    return path


def height_at(affine, shape):
    """A linear function of the place in the scanner, which a resampling must reproduce away from the edges."""
    return nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)) @ [1.0, 2.0, -3.0]


@pytest.mark.parametrize(("name", "order"), [("a.nii", "<"), ("a.nii.gz", ">")])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_each_version_is_read_and_copied(tmp_path, kind, name, order):
    source = save_scan(tmp_path / name, SCAN, kind, order)
    np.testing.assert_array_equal(tiletool.open(source), SCAN.T, strict=True)
    [facts] = tiletool.info(source)
    assert (facts["axes"], facts["spacing"]) == ("zyx", pytest.approx({"z": 3, "y": 1.5, "x": 2}))
    assert "warning" not in resample(source, tmp_path / "out", "").stderr
    copy = nibabel.load(tmp_path / "out" / name)
    assert type(copy) is kind
    np.testing.assert_array_equal(copy.dataobj, SCAN)
    np.testing.assert_allclose(copy.affine, OBLIQUE, atol=1e-5)
    assert resample("-", "-", "", input=source.read_bytes()).stdout == (tmp_path / "out" / name).read_bytes()


@pytest.mark.parametrize(
    "options",
    ["--spacing z=1mm,y=1mm,x=1mm", "--bin 2", "--select x=5::3,z=2:", "--select y=7", "--size 50 --fit cover"],
)
def test_each_sample_stays_at_its_place_in_the_scanner(tmp_path, options):
    source = save_scan(tmp_path / "a.nii", height_at(OBLIQUE, SCAN.shape))
    resample(source, tmp_path / "b.nii.gz", options)
    result = nibabel.load(tmp_path / "b.nii.gz")
    inner = tuple(slice(2, -2) if length > 4 else slice(None) for length in result.shape)
    for affine, code in (result.get_sform(coded=True), result.get_qform(coded=True)):
        assert code and result.ndim == 3
        np.testing.assert_allclose(result.get_fdata()[inner], height_at(affine, result.shape)[inner], atol=1e-3)
    assert "spacing" not in options or result.header.get_zooms() == pytest.approx((1, 1, 1))


def test_a_real_series_keeps_its_time_step_and_its_mean_the_place(shared, tmp_path):
    before = nibabel.load(source := shared / "data/more/example4d.nii.gz")
    resample(source, tmp_path / "a.nii", "--select z=3:9")
    after = nibabel.load(tmp_path / "a.nii")
    np.testing.assert_allclose(after.affine, before.slicer[:, :, 3:9].affine, atol=1e-4)
    assert after.header.get_xyzt_units() == before.header.get_xyzt_units()
    assert after.header.get_zooms() == pytest.approx(before.header.get_zooms())
    reduce(source, f"--op mean --axis t,z -o {tmp_path}/b.nii")
    mean = nibabel.load(tmp_path / "b.nii")
    np.testing.assert_allclose(mean.dataobj, before.get_fdata().mean((2, 3)))
    np.testing.assert_allclose(mean.affine[:, 3], before.affine @ [0, 0, (before.shape[2] - 1) / 2, 1], atol=1e-4)


def test_the_slope_holds_for_a_copy_and_a_mean_but_not_for_a_sum(tmp_path):
    (image := nibabel.Nifti1Image(SCAN, OBLIQUE)).header.set_slope_inter(0.5, -100)
    image.header["descrip"] = b"a name"
    image.to_filename(source := tmp_path / "a.nii")
    assert [tiletool.info(source)[0][key] for key in ("scale", "offset")] == [[0.5], [-100]]
    for options, text in (("", b"a name"), ("--strip", b"")):
        resample(source, out := tmp_path / "b.nii", options)
        np.testing.assert_array_equal((copy := nibabel.load(out, mmap=False)).get_fdata(), SCAN * 0.5 - 100)
        assert copy.header["descrip"] == text
    reduce(source, f"--op mean --axis z -o {out}")
    np.testing.assert_allclose(nibabel.load(out).get_fdata(), SCAN.mean(2) * 0.5 - 100)
    assert "not kept: the conversion" in reduce(source, f"--op sum --axis z -o {out}").stderr
    assert "the place in the scanner" in resample(source, tmp_path / "b.npy", "").stderr


def test_labels_are_not_mixed(tmp_path):
    (image := nibabel.Nifti1Image(SCAN % 2 * 50, OBLIQUE)).header.set_intent("label")
    image.to_filename(tmp_path / "a.nii")
    resample(tmp_path / "a.nii", tmp_path / "b.nii", "--spacing iso")
    result = nibabel.load(tmp_path / "b.nii")
    assert set(np.unique(result.dataobj)) == {0, 50} and result.header.get_intent()[0] == "label"


def test_other_formats_become_nifti(tmp_path):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", SCAN.T, metadata=sizes)
    resample(tmp_path / "a.ome.tif", tmp_path / "a.nii", "")
    header = nibabel.load(tmp_path / "a.nii").header
    assert (header.get_zooms(), header.get_xyzt_units()[0]) == ((0.25, 0.5, 2), "micron")
    resample(save(tmp_path / "b.png", rgb := noise(9, 8, 3)), tmp_path / "b.nii", "")
    np.testing.assert_array_equal(np.asarray(nibabel.load(tmp_path / "b.nii").dataobj)["G"], rgb[..., 1].T)
    np.testing.assert_array_equal(tiletool.open(tmp_path / "b.nii"), rgb)


def test_a_long_gzip_is_one_stream_whatever_the_jobs(tmp_path):
    source = save(tmp_path / "a.npy", samples := noise(70, 40_000) // 16)
    first, second = (resample(source, "-", f"--format nii.gz -j {jobs}").stdout for jobs in (1, 3))
    assert first == second
    np.testing.assert_array_equal(nibabel.Nifti2Image.from_bytes(gzip.decompress(first)).dataobj, samples.T)


FAULTS = {
    "ends after 5,000 bytes": lambda data: data[:5000],
    "in the middle of the header": lambda data: data[:200],
    "damaged or cut short": lambda data: gzip.compress(data)[:-3000],
    "CRC check failed": lambda data: (packed := gzip.compress(data))[:-8] + bytes(4) + packed[-4:],
    "holds no NIfTI": lambda data: gzip.compress(b"some text"),
    "separate .img": lambda data: data.replace(b"n+1", b"ni1", 1),
    "header is damaged": lambda data: data[:42] + b"\xf0\xff" + data[44:],
    "complex64": lambda data: data[:70] + b"\x20\0" + data[72:],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_fails_and_leaves_nothing(tmp_path, cause):
    source = save_scan(tmp_path / "a.nii")
    source.write_bytes(FAULTS[cause](source.read_bytes()))
    assert cause in run("resample", source, "-o", tmp_path / "b.nii", status=1).stderr
    assert files_in(tmp_path) == ["a.nii"]
