"""Nodata, masks and sidecars count as GDAL counts them, and GDAL finds the same meaning in what we write."""

import shutil

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import Affine

from tests.command.running import files_in, lines, messages, noise, pixels, reduce, resample, run, save
from tests.formats.test_maps import NORTH_UP, save_map

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
ROW = np.uint8([[[0, 0, 0, 100, 100, 100, 100, 100]] * 2])
TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
WORLD = "10\n0\n0\n-10\n500005\n3999995\n"
MARKS = ["tag", "internal", "msk", "notes", "notes by band", "colour", "tag and mask"]


def add_mask(path, is_valid, is_internal=True):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal), rasterio.open(path, "r+") as file:
        file.write_mask(is_valid)
    return path


def add_notes(path, text):
    path.with_name(f"{path.name}.aux.xml").write_text(f"<PAMDataset>{text}</PAMDataset>")
    return path


def band_notes(*texts):
    return "".join(f'<PAMRasterBand band="{band}">{text}</PAMRasterBand>' for band, text in enumerate(texts, 1))


def as_gdal_sees(path):
    """Its statistics leave out nodata as well as what a mask hides."""
    with rasterio.open(path) as file:
        bands = file.read(masked=True)
        return bands if file.nodata is None or len(set(file.nodatavals)) > 1 else np.ma.masked_equal(bands, file.nodata)


def random_raster(path, random, mark):
    count = 1 if mark != "notes by band" and random.random() < 0.3 else int(random.integers(2, 6))
    bands = random.integers(10, 120, (count, 2 * random.integers(4, 24), 2 * random.integers(4, 24)))
    bands, is_valid = bands.astype(random.choice(TYPES)), random.random(bands.shape[1:]) > 0.4
    profile = {"compress": random.choice(["none", "lzw", "deflate", "zstd"]), "photometric": "minisblack"}
    profile |= {"interleave": random.choice(["pixel", "band"]), "transform": NORTH_UP}
    profile |= {"tiled": True, "blockxsize": 16, "blockysize": 16} if random.random() < 0.5 else {}
    values = np.arange(count) + 1 if mark in ("notes by band", "colour") else np.full(count, 3)
    bands[:, ~is_valid] = values[:, None]
    bands[0, 0, 0] = values[0]
    tags = {"NODATA_VALUES": " ".join(map(str, values))} if mark == "colour" else {}
    save_map(path, bands, tags, nodata=3 if mark.startswith("tag") else None, **profile)
    if mark in ("internal", "msk", "tag and mask"):
        add_mask(path, random.random(is_valid.shape) > 0.3, mark != "msk")
    if mark.startswith("notes"):
        add_notes(path, band_notes(*(f"<NoDataValue>{value:.14E}</NoDataValue>" for value in values)))


@pytest.mark.parametrize("mark", MARKS)
def test_random_rasters_mean_what_they_mean_to_gdal(tmp_path, mark):
    random = np.random.default_rng(MARKS.index(mark))
    names = [f"{number}.tif" for number in range(6)]
    for name in names:
        random_raster(tmp_path / "in" / name, random, mark)
    printed = lines(reduce(tmp_path / "in", "--op mean,sum,min,max --axis y,x"))
    wider = "--dtype float32" if mark == "notes by band" else ""
    process = resample(tmp_path / "in", tmp_path / "binned", f"--bin 2 {wider}")
    assert "skipped" not in process.stderr and "warning" not in process.stderr
    resample(tmp_path / "in", tmp_path / "streamed", f"--bin 2 --memory 24K {wider}")
    reduce(tmp_path / "in", f"--op max --axis y --keepdims -o {tmp_path}/reduced")
    for name, line in zip(names, printed, strict=True):
        bands = as_gdal_sees(tmp_path / "in" / name)
        assert 0.2 < bands.mask.mean() < 0.8
        for op in ("mean", "sum", "min", "max"):
            assert np.ravel(line[op]) == pytest.approx(getattr(bands.astype(float), op)((1, 2)).data, rel=1e-6), name
        cells = bands.astype(float).reshape(len(bands), bands.shape[1] // 2, 2, -1, 2)
        binned, is_missing = as_gdal_sees(tmp_path / "binned" / name), cells.count((2, 4)) < 2
        assert binned.dtype == ("float32" if wider else bands.dtype)
        assert np.array_equal(np.ma.getmaskarray(binned), is_missing), name
        assert np.abs(binned - cells.mean((2, 4))).max() <= 0.51, name
        assert (tmp_path / "streamed" / name).read_bytes() == (tmp_path / "binned" / name).read_bytes()
        assert as_gdal_sees(tmp_path / "reduced" / name).tolist() == bands.max(1, keepdims=True).tolist()


def test_nodata_in_every_spelling(tmp_path):
    lowest, near = np.finfo(np.float32).min, np.nextafter(np.float32(-9999), 0)
    cases = [("float32", text, np.nan) for text in ("nan", "NaN", "1.#QNAN", "-1.#QNAN", "-1.#IND")]
    cases += [("float32", text, lowest) for text in ("-3.40282e+38", "-3.4028234663852886e+38", "-3.40282306074e+038")]
    cases += [("float32", "-1.#INF", -np.inf), ("float32", "inf", np.inf), ("float32", "-9999", near)]
    cases += [("float32", "0,1", 0.1), ("float32", "-1.7976931348623157e+308", 5), ("float64", "-9999.9", -9999.9)]
    cases += [("float64", "-3.40282e+38", lowest), ("int16", " -9999.0 ", -9999), ("int16", "-9999 m", -9999)]
    cases += [("uint8", "-9999", 0), ("uint8", "2.55e2", 255), ("uint8", "nan", 0), ("int64", str(-(2**63)), -(2**63))]
    (tmp_path / "in").mkdir()
    for number, (dtype, text, value) in enumerate(cases):
        samples = np.array([[value, 10], [10, 10]], dtype)
        tifffile.imwrite(tmp_path / f"in/{number:02}.tif", samples, extratags=[(42113, "s", 0, text)])
    printed = lines(reduce(tmp_path / "in", "--op mean"))
    resample(tmp_path / "in", tmp_path / "out", "--scale 2 --filter nearest")
    for number, (line, case) in enumerate(zip(printed, cases, strict=True)):
        with rasterio.open(line["input"]) as source, rasterio.open(tmp_path / f"out/{number:02}.tif") as result:
            is_valid = source.read_masks(1) > 0
            assert line["mean"] == pytest.approx(source.read(1)[is_valid].astype(float).mean()), case
            assert np.array_equal(result.read_masks(1)[::2, ::2] > 0, is_valid), case
    assert printed[5]["mean"] == 10


def test_nodata_in_the_notes_outranks_the_tag(tmp_path):
    source = save_map(tmp_path / "in.tif", np.int16([[[-9999, 100], [100, 100]]]), transform=NORTH_UP, nodata=100)
    add_notes(source, band_notes("<NoDataValue>-9.99900000000000E+03</NoDataValue>"))
    assert lines(reduce(source, "--op mean"))[0]["mean"] == as_gdal_sees(source).mean() == 100
    assert lines(run("info", source, "--json"))[0]["nodata"] == -9999


def test_a_mask_in_every_kind_of_output(tmp_path):
    source = add_mask(save_map(tmp_path / "in.tif", ROW, transform=NORTH_UP), ROW[0] > 0)
    assert lines(run("info", source, "--json"))[0]["mask"] is True
    for options, expected in [
        ("--bin 2", [None, 100, 100, 100]),
        ("--bin 2 --nodata 7", [None, 100, 100, 100]),
        ("--bin 2 --nodata none", [0, 50, 100, 100]),
        ("--size 6x1 --fit pad", [None, None, 100, 100, 100, None]),
    ]:
        resample(source, tmp_path / "out.tif", f"{options} --filter area")
        assert as_gdal_sees(tmp_path / "out.tif").tolist() == [[expected]], options
    resample(source, tmp_path / "out.png", "--bin 2")
    assert pixels(tmp_path / "out.png").tolist() == [[[0, 0], [100, 128], [100, 255], [100, 255]]]
    assert "--dtype float32" in resample(source, tmp_path / "out.npy", "--bin 2", status=1).stderr
    resample(source, tmp_path / "out.npy", "--bin 2 --dtype float32")
    assert np.array_equal(pixels(tmp_path / "out.npy"), [[np.nan, 100, 100, 100]], equal_nan=True)


def test_a_public_cog_keeps_its_mask(shared, tmp_path):
    source = shared / "data/images/tiff-geo/cogeo.tif"
    assert "warning" not in resample(source, tmp_path / "out.tif", "--scale 1").stderr
    with rasterio.open(source) as before, rasterio.open(tmp_path / "out.tif") as after:
        assert after.mask_flag_enums == before.mask_flag_enums
        assert np.array_equal(after.read_masks(), before.read_masks())


def test_a_maps_alpha_hides_samples_from_a_reduction(tmp_path):
    bands = np.uint8([[[0, 100]]] * 3 + [[[0, 255]]])
    source = save_map(tmp_path / "in.tif", bands, transform=NORTH_UP, photometric="rgb", alpha="yes")
    assert lines(reduce(source, "--op mean --axis y,x"))[0]["mean"] == as_gdal_sees(source).mean((1, 2)).tolist()


def test_georeferencing_in_sidecars_reaches_the_output(tmp_path):
    (folder := tmp_path / "in").mkdir()
    custom = CRS.from_proj4("+proj=laea +lat_0=47 +lon_0=9 +ellps=GRS80 +units=m").to_wkt()
    transform = "<GeoTransform>5e5, 30, 0, 4e6, 0, -30</GeoTransform>"
    points = "".join(f'<GCP Id="{x}" Pixel="{x}" Line="{y}" X="{x}" Y="{y}"/>' for x, y in ((0, 0), (8, 2), (2, 6)))
    for name, ending, text in [
        ("a.tif", "a.tfw", "30\r\n0\r\n0\r\n-30\r\n500015\r\n3999985\r\n"),
        ("b.TIF", "b.TFW", "30,5\n2\n3\n-30\n\n500015\n3999985"),
        ("c.tiff", "c.wld", "0.5\n0\n0\n0.25\n10\n20\n"),
        ("d.png", "d.pgw", "30\n0\n0\n-30\n500015\n3999985\n"),
    ]:
        save(folder / name, noise(6, 8))
        (folder / ending).write_text(text)
    for name, text in {
        "projected": f"<SRS>{CRS.from_epsg(32610).to_wkt()}</SRS>{transform}",
        "geographic": f"<SRS>{CRS.from_epsg(4326).to_wkt(version='WKT2_2019')}</SRS>",
        "custom": f"<SRS>{custom}</SRS>",
        "points": f'<GCPList Projection="EPSG:4326">{points}</GCPList>',
        "bands": band_notes("<Description>a &amp; b</Description><Offset>2</Offset><Scale>0.5</Scale>"),
    }.items():
        path = save_map(
            folder / f"{name}.tif", noise(1, 6, 8), {"AREA_OR_POINT": "Point"}, transform=Affine.scale(2, -2)
        )
        if name == "points":
            tifffile.imwrite(path, noise(6, 8))
        add_notes(path, text)
    (folder / "bands.tfw").write_text("9\n0\n0\n-9\n0\n0\n")  # which the file's own tags outrank
    resample(folder, tmp_path / "out", "--scale 0.5 --format tif")
    assert len(files_in(tmp_path / "out")) == 9
    for path in (each for each in folder.iterdir() if each.suffix.lower() in (".tif", ".tiff", ".png")):
        with rasterio.open(path) as source, rasterio.open(tmp_path / f"out/{path.stem}.tif") as result:
            for key in ("crs", "scales", "offsets", "descriptions"):
                assert getattr(result, key) == getattr(source, key), (path.name, key)
            assert result.gcps[1] == source.gcps[1]
            assert [(2 * p.col, 2 * p.row, p.x) for p in result.gcps[0]] == [
                (p.col, p.row, p.x) for p in source.gcps[0]
            ]
            assert source.gcps[0] or result.transform.almost_equals(source.transform @ Affine.scale(2)), path.name
    assert lines(run("info", folder / "a.tif", "--json"))[0]["spacing"] == {"y": 30, "x": 30}


def test_a_sidecar_that_cannot_be_honoured_fails_the_file(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        tifffile.imwrite(tmp_path / f"in/{name}.tif", noise(6, 8))
    (tmp_path / "in/a.tfw").write_text("30\n0\n0\n")
    (tmp_path / "in/b.tif.aux.xml").write_text("<PAMDataset><SRS>")
    add_mask(save_map(tmp_path / "row.tif", ROW), ROW[0] > 0, is_internal=False)
    shutil.move(tmp_path / "row.tif.msk", tmp_path / "in/c.tif.msk")
    errors = messages(resample(tmp_path / "in", tmp_path / "out", "--scale 1", status=1), "error")
    assert [errors[f"{name}.tif"].split()[0] for name in "abc"] == ["a.tfw", "b.tif.aux.xml", "c.tif.msk"]


def test_a_changed_sidecar_is_not_resumed_over(tmp_path):
    source = save_map(tmp_path / "in/a.tif", ROW, transform=NORTH_UP)
    resample(source, tmp_path / "out", "--bin 2 --resume")
    add_notes(source, band_notes("<NoDataValue>0</NoDataValue>"))
    resample(source, tmp_path / "out", "--bin 2 --resume")
    assert as_gdal_sees(tmp_path / "out/a.tif").tolist() == [[[None, 100, 100, 100]]]


def test_replacing_an_output_removes_its_stale_sidecars_but_not_an_inputs(tmp_path):
    tifffile.imwrite(source := tmp_path / "scene.tiff", noise(6, 8))
    (tmp_path / "scene.tfw").write_text("30\n0\n0\n-30\n15\n-15\n")
    older = add_mask(save_map(tmp_path / "scene.tif", ROW), ROW[0] > 0, is_internal=False)
    add_notes(older, "<GeoTransform>1, 1, 0, 1, 0, -1</GeoTransform>")
    for name in ("scene.tif.ovr", "scene.tifw"):
        (tmp_path / name).write_text("stale")
    resample(source, older, "--scale 0.5")
    assert files_in(tmp_path) == ["scene.tfw", "scene.tif", "scene.tiff"]
    (tmp_path / "scene.tiff.aux.xml").symlink_to(add_notes(older, "").with_suffix(".tif.aux.xml"))
    assert "the input" in resample(source, older, "--scale 0.25", status=2).stderr
    assert (tmp_path / "scene.tif.aux.xml").exists()


def test_a_lone_sidecar_in_an_output_folder_is_a_file_like_any_other(tmp_path):
    source = save_map(tmp_path / "in/a.tif", ROW, transform=NORTH_UP)
    (tmp_path / "out").mkdir()
    add_notes(tmp_path / "out/a.tif", band_notes("<NoDataValue>100</NoDataValue>"))
    assert "a.tif.aux.xml is there already" in resample(source, tmp_path / "out", "--bin 2", status=2).stderr
    resample(source, tmp_path / "out", "--bin 2 --overwrite")
    assert files_in(tmp_path / "out") == ["a.tif"]


def test_a_maps_orientation_is_left_as_gdal_leaves_it(tmp_path):
    tags = [(274, "H", 1, 3), (33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, 100, 200, 0))]
    tifffile.imwrite(tmp_path / "in.tif", noise(6, 8), extratags=tags)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--scale 1")
    with rasterio.open(tmp_path / "in.tif") as source, rasterio.open(tmp_path / "out.tif") as result:
        assert result.transform == source.transform and np.array_equal(result.read(), source.read())


def test_sidecars_are_found_in_any_case(tmp_path):
    for name, world in (("B.TIF", "b.tfw"), ("c.tif", "c.Tfw"), ("d.1.png", "D.1.Wld")):
        save(tmp_path / "in" / name, ROW[0])
        (tmp_path / "in" / world).write_text(WORLD)
    add_mask(save_map(tmp_path / "in/e.tif", ROW, transform=NORTH_UP), ROW[0] > 0, is_internal=False)
    (tmp_path / "in/e.tif.msk").rename(tmp_path / "in/E.tif.Msk")
    assert "skipped" not in resample(tmp_path / "in", tmp_path / "out", "--scale 1 --format tif").stderr
    for path in (tmp_path / "in" / name for name in ("B.TIF", "c.tif", "d.1.png", "e.tif")):
        (written,) = (tmp_path / "out").glob(f"{path.stem}.*")
        with rasterio.open(path) as source, rasterio.open(written) as result:
            assert result.transform == source.transform != Affine.identity()
            assert np.array_equal(result.read_masks(), source.read_masks())
    assert lines(run("info", "B.TIF", "--json", cwd=tmp_path / "in"))[0]["spacing"] == {"y": 10, "x": 10}


def save_with_gdal(path, bands, is_valid=None, **profile):
    profile |= {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with rasterio.open(path, "w", crs="EPSG:32633", transform=NORTH_UP, **profile) as file:
        file.write(bands)
        if is_valid is not None:
            file.write_mask(is_valid)
    return path


def camera(line_off):
    first, second, third, fourth = np.random.default_rng(line_off).normal(0, 1e-3, (4, 20)).round(9).tolist()
    return RPC(1, 2, 3, 4, first, second, line_off, 6, 7, 8, third, fourth, 9, 10, err_bias=0.5, err_rand=0.25)


def test_rpcs_in_sidecars_are_gdals_and_follow_the_grid(tmp_path):
    rpb = save_map(tmp_path / "a.tif", ROW, rpcs=camera(11), RPB=True).with_suffix(".RPB").read_text()
    text = save_map(tmp_path / "b.tif", ROW, rpcs=camera(22), RPCTXT=True).with_name("b_RPC.TXT").read_text()
    notes = "".join(f'<MDI key="{key}">{value}</MDI>' for key, value in camera(33).to_gdal().items())
    notes = f'<PAMDataset><Metadata domain="RPC">{notes}</Metadata></PAMDataset>'
    cases = {
        "rpb": {".RPB": rpb, "_rpc.txt": text},
        "text": {"_RPC.TXT": text.replace("LINE_OFF: 22", "LINE_OFF: +000022.00 pixels").replace("\n", "\r\n")},
        "bare": {".rpc": text[text.index("LINE_OFF") :]},
        "notes": {".tif.aux.xml": notes},
        "tagged": {".rpb": rpb},
        "tagged-notes": {".tif.aux.xml": notes},
    }
    for name, sidecars in cases.items():
        save_map(tmp_path / f"in/{name}.tif", ROW, rpcs=camera(44) if "tagged" in name else None)
        for ending, content in sidecars.items():
            (tmp_path / f"in/{name}{ending}").write_text(content)
    assert "warning" not in resample(tmp_path / "in", tmp_path / "out", "--bin 2").stderr
    for name in cases:
        with rasterio.open(tmp_path / f"in/{name}.tif") as source, rasterio.open(tmp_path / f"out/{name}.tif") as ours:
            expected = {key: -1 if value is None else value for key, value in source.rpcs.to_dict().items()}
            for axis in ("line", "samp"):
                expected[f"{axis}_off"] = (expected[f"{axis}_off"] - 0.5) / 2
                expected[f"{axis}_scale"] /= 2
            assert ours.rpcs.to_dict() == expected, name
    assert "rpb.RPB" in resample(tmp_path / "in/rpb.tif", tmp_path / "in/rpb.tiff", "--bin 2", status=1).stderr
    assert "text_RPC" in resample(tmp_path / "a.tif", tmp_path / "in/text.tif", "--bin 2 --overwrite", status=1).stderr
    (tmp_path / "in/rpb.RPB").write_text(rpb[:-200])
    assert "rpb.RPB belongs to it" in reduce(tmp_path / "in/rpb.tif", "--op sum", status=1).stderr


def test_a_mapinfo_table_fails_the_files_that_gdal_places_by_it(tmp_path):
    points = '(100,200) (0,0) Label "1",\n(180,200) (8,0) Label "2",\n(180,180) (8,2) Label "3"'
    table = f'!table\n!version 300\n\nDefinition Table\n  File "a.tif"\n  Type "RASTER"\n{points}\n'
    names = ("a.tif", "b.jpg", "c.png", "world.tif", "worlds.jpg", "text.tif")
    paths = [save(tmp_path / "in" / name, ROW[0]) for name in names]
    paths.append(save_map(tmp_path / "in/tagged.tif", ROW, transform=NORTH_UP))
    placed = []
    for path in paths:
        path.with_suffix(".TAB").write_text("a\tb\n" if path.stem == "text" else table)
        if "world" in path.stem:
            path.with_suffix(".wld").write_text(WORLD)
        with rasterio.open(path) as file:
            placed += [path.name] * (file.transform.c == 100)
    errors = messages(resample(tmp_path / "in", tmp_path / "out", "--bin 2 --format tif", status=1), "error")
    assert sorted(errors) == placed == ["a.tif", "b.jpg", "world.tif"]
    assert all("gdal_translate" in error for error in errors.values())
    assert "a.TAB" in resample(paths[2], paths[0], "--bin 2 --overwrite", status=1).stderr
    assert (tmp_path / "in/a.TAB").exists()


def test_a_world_file_of_a_format_that_we_do_not_read_stays(tmp_path):
    neighbour = save(tmp_path / "out/a.jp2", noise(64, 64))
    (tmp_path / "out/a.wld").write_text(WORLD)
    resample(save_map(tmp_path / "in.tif", ROW, transform=NORTH_UP), tmp_path / "out/a.tif", "--scale 1")
    with rasterio.open(neighbour) as theirs, rasterio.open(tmp_path / "out/a.tif") as ours:
        assert theirs.res == (10, 10) and ours.transform == NORTH_UP


def test_a_new_picture_inherits_no_sidecar(tmp_path):
    source = save(tmp_path / "in/a.png", ROW[0])
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a.pgw").write_text(WORLD)
    add_notes(tmp_path / "out/a.png", band_notes("<NoDataValue>100</NoDataValue>"))
    assert "is there already" in resample(source, tmp_path / "out", "--bin 2", status=2).stderr
    resample(source, tmp_path / "out", "--bin 2 --overwrite")
    with rasterio.open(tmp_path / "out/a.png") as result:
        assert (result.nodata, result.transform) == (None, Affine.identity())
    (tmp_path / "in/a.wld").write_text(WORLD)
    assert "a.wld" in resample(source, tmp_path / "in/a.jpg", "--bin 2", status=1).stderr
    assert files_in(tmp_path / "in") == ["a.png", "a.wld"]


def test_a_bare_epsg_code_gives_metres_only_where_that_is_true(tmp_path):
    codes = [32633, 32733, 3857, 27700, 25832, 2154, 3035, 2263, 32664, 2868, 26729]
    for code in codes:
        add_notes(save(tmp_path / f"in/{code}.tif", ROW[0]), f"<SRS>EPSG:{code}</SRS>")
        (tmp_path / f"in/{code}.tfw").write_text(WORLD)
    resample(tmp_path / "in", tmp_path / "out", "--spacing 20m", status=1)
    for code in codes:
        path = tmp_path / f"out/{code}.tif"
        assert path.exists() == (CRS.from_epsg(code).linear_units == "metre")
        if path.exists():
            with rasterio.open(path) as result:
                assert (result.res, result.crs.to_epsg()) == ((20, 20), code)


def test_a_scale_that_the_bands_share_outlives_them(tmp_path):
    source, output = (
        save_map(tmp_path / "in.tif", noise(4, 4, 8, dtype=np.int16), transform=NORTH_UP),
        tmp_path / "o.tif",
    )
    with rasterio.open(source, "r+") as file:
        file.scales, file.offsets, file.units = [0.01] * 4, [-5] * 4, ["K"] * 4
    for command, options, scales, offsets in [
        ("reduce", "--op mean --axis c", (0.01,), (-5,)),
        ("resample", "--bin c=2", (0.01, 0.01), (-5, -5)),
        ("reduce", "--op std --axis c", (1,), (0,)),
    ]:
        assert ("warning" in run(command, source, "-o", output, *options.split()).stderr) == ("std" in options)
        with rasterio.open(output) as result:
            assert (result.scales, result.offsets) == (scales, offsets)
    with rasterio.open(source, "r+") as file:
        file.scales = [0.01, 10, 0.01, 0.01]
    assert "differ in scale" in reduce(source, "--op mean").stderr
    assert "differ in scale" in reduce(source, f"--op mean --axis c -o {output}").stderr
    with rasterio.open(output) as result:
        assert (result.scales, result.offsets) == ((1,), (0,))


@pytest.mark.parametrize("bands", [1, 3])
def test_a_georeferenced_pngs_transparent_colour_is_nodata(tmp_path, bands):
    source = save_with_gdal(tmp_path / "in.png", ROW.repeat(bands, 0), nodata=0)
    (line,), (facts,) = lines(reduce(source, "--op mean,max")), lines(run("info", source, "--json"))
    assert line["mean"] == line["max"] == as_gdal_sees(source).mean() == 100
    assert (facts["format"], facts.get("nodata")) == ("PNG", 0 if bands == 1 else None)
    resample(source, tmp_path / "out.tif", "--bin 2")
    assert as_gdal_sees(tmp_path / "out.tif").tolist() == [[[None, 100, 100, 100]]] * bands


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("memory", ["1G", "64K"])
def test_a_maps_padding_is_missing_unless_it_is_given_a_value(tmp_path, dtype, memory):
    samples = np.random.default_rng(0).integers(0, 3, (2, 600, 1200)).astype(dtype)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 1200, 600, 2, "EPSG:32633", NORTH_UP, dtype) as file:
        file.write(samples)
    for name, options in (("b.tif", []), ("c.tif", ["--background", "0"])):
        run(
            "resample",
            "a.tif",
            "-o",
            name,
            "--size",
            "600x600",
            "--fit",
            "pad",
            "--memory",
            memory,
            *options,
            cwd=tmp_path,
        )
    with rasterio.open(tmp_path / "b.tif") as marked, rasterio.open(tmp_path / "c.tif") as painted:
        padded, plain = marked.read(masked=True), painted.read(masked=True)
    assert padded.mask[:, :150].all() and padded.mask[:, 450:].all() and not padded.mask[:, 150:450].any()
    assert padded.dtype == dtype and not plain.mask.any()
    # Masked bytes are summed in floats and plain ones in integers, so a near tie may fall either way.
    distance = np.abs(padded.filled(0).astype(float) - plain)
    assert distance.max() <= (1 if dtype == "uint8" else 1e-6) and np.mean(distance > 1e-6) < 1e-5


def test_a_maps_alpha_stays_its_mask_when_its_colours_are_converted(tmp_path):
    samples = np.full((4, 8, 8), 100, np.uint8)
    samples[3, :, :4], samples[3, :, 4:] = 0, 255
    profile = {"photometric": "RGB", "alpha": "YES"}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 8, 8, 4, "EPSG:32633", NORTH_UP, "uint8", **profile) as file:
        file.write(samples)
    for color, bands in (("rgb", 3), ("gray", 1)):
        run("resample", "a.tif", "-o", f"{color}.tif", "--scale", "0.5", "--color", color, cwd=tmp_path)
        with rasterio.open(tmp_path / f"{color}.tif") as file:
            assert file.read(masked=True).tolist() == [[[None, None, 100, 100]] * 4] * bands


@pytest.mark.parametrize("op", ["sum", "prod", "norm", "absmax", "mean", "max"])
@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", 0), ("int16", -9), ("float32", -9)])
def test_a_reduction_of_missing_samples_alone_is_missing(tmp_path, op, dtype, nodata):
    samples = np.array([[[nodata, 2, 255]], [[nodata, nodata, 3]]], dtype)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 3, 1, 2, "EPSG:32633", NORTH_UP, dtype, nodata) as file:
        file.write(samples)
    run("reduce", "a.tif", "-o", "b.tif", "--op", op, "--axis", "c", cwd=tmp_path)
    last = {"sum": 258, "prod": 765, "norm": np.hypot(255, 3), "absmax": 255, "mean": 129, "max": 255}[op]
    with rasterio.open(tmp_path / "b.tif") as file:
        assert file.read(1, masked=True).tolist() == [[None, 2, pytest.approx(last)]]
