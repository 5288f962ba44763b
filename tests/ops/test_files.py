"""Whole files, checkpoints between the two libraries, and summaries as strings."""

import itertools

import numpy as np
import pytest

from support.harness import (
    Op,
    agree,
    check,
    check_against,
    check_steps,
    difference,
    dtypes,
    on_ours,
    on_stock,
    refuse,
    refuse_steps,
)
from support.signatures import bf16, boolean, c128, f16, f32, f64, i8, i32, i64, qint8, string, u64, variant
from support.values import rand, tensor

WRITERS = pytest.mark.parametrize("write", [on_ours, on_stock])
NOT_FOUND, DATA_LOSS = 5, 15


def test_read_and_write(tmp_path):
    path = str(tmp_path / "new/folder/é.txt")
    for contents in b"a\0b\r\n" * 50_000, b"":
        assert on_ours(Op("WriteFile", path, contents)) == []
        assert check("ReadFile", path)[0].item() == contents
    for wrong in str(tmp_path / "absent"), str(tmp_path), [path]:
        refuse("ReadFile", wrong)
    refuse("WriteFile", str(tmp_path), "x")
    refuse("WriteFile", path, ["x"])


def test_matching_files(tmp_path):
    for name in "a/x.txt", "a/y.bin", "b/x.txt", "c.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for pattern in "*.txt", "*/x.*", "[ab]/?.bin", "c.txt", "absent/*":
        check("MatchingFiles", f"{tmp_path}/{pattern}")
    check("MatchingFiles", [f"{tmp_path}/a/*", f"{tmp_path}/b/*"])
    refuse("MatchingFiles", [["a"]])


def test_shard_names():
    check("ShardedFilename", "a/b", 3, 123456)
    check("ShardedFilespec", "a/b", 12)
    refuse("ShardedFilename", "a", [3], 4)


def save(prefix, values, slices=None):
    return Op("SaveV2", str(prefix), list(values), slices or [""] * len(values), list(values.values()))


def restore(prefix, values, slices=None):
    types = [value.dtype for value in values.values()]
    return Op("RestoreV2", str(prefix), list(values), slices or [""] * len(values), dtypes=types)


def assert_restores(prefix, values, slices=None):
    found = check_steps(restore(prefix, values, slices), tol=0)
    assert not isinstance(found, list) or [
        difference(*pair, tol=0) for pair in zip(found, values.values(), strict=True)
    ] == [None] * len(values)


@WRITERS
def test_every_type_both_ways(write, tmp_path):
    types, shapes = [f16, bf16, f32, f64, c128, i8, i32, u64, qint8, boolean, string], [(), (3, 5), (0, 2)]
    values = {f"{dtype}/{shape}": rand(dtype, *shape) for dtype, shape in itertools.product(types, shapes)}
    values |= {"large": rand(f32, 700, 1000), "long text": tensor([b"x" * 70_000, b""])}
    assert write(save(tmp_path / "new/ckpt", values)) == []
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == [
        "ckpt.data-00000-of-00001",
        "ckpt.index",
    ]
    assert_restores(tmp_path / "new/ckpt", values)


@WRITERS
def test_index_of_several_blocks(write, tmp_path):
    values = {f"{index:04}" + "/layer" * 150: np.int32(index) for index in range(700)}
    assert write(save(tmp_path / "ckpt", values)) == []
    assert_restores(tmp_path / "ckpt", values)


@pytest.mark.parametrize("merge", [on_ours, on_stock])
@WRITERS
def test_slices_in_merged_shards(write, merge, tmp_path):
    for dtype in f32, i8:
        whole, prefix = rand(dtype, 9000, 4), tmp_path / str(dtype)
        parts = {"0,70:-": whole[:70], "70,8930:0,1": whole[70:, :1], "70,8930:1,3": whole[70:, 1:]}
        sources = [f"{tmp_path}/parts/{index}" for index in range(3)]
        for source, (extents, part) in zip(sources, parts.items(), strict=True):
            assert write(save(source, {"w\xff": part, source: np.int64(1)}, [f"9000 4 {extents}", ""])) == []
        assert (
            merge(
                Op(
                    "MergeV2Checkpoints",
                    [*sources, f"{tmp_path}/absent"],
                    str(prefix),
                    allow_missing_files=True,
                )
            )
            == []
        )
        assert not (tmp_path / "parts").exists()
        assert_restores(prefix, {"w\xff": whole, sources[2]: np.int64(1)})
        for extents, part in (parts | {"60,20:0,2": whole[60:80, :2], "-:3,1": whole[:, 3:]}).items():
            assert_restores(prefix, {"w\xff": part}, [f"9000 4 {extents}"])


def test_checkpoint_mistakes(tmp_path):
    prefix, values = tmp_path / "ckpt", {"a": rand(f32, 4, 2), "half": rand(f32, 2)}
    on_stock(save(prefix, values, ["", "4 0,2"]))
    one = {"a": values["a"]}
    assert_restores(prefix, {"a": values["a"][1:3]}, ["4 2 1,2:-"])
    for op in [
        restore(tmp_path / "absent", one),
        restore(prefix, {"b": values["a"]}),
        restore(prefix, {"a": rand(i32)}),
        restore(prefix, {"half": values["half"]}),
        *(
            restore(prefix, one, [text])
            for text in ["4 3 -:-", "4 2 -", "4 2 3,2:-", "4 2 0,0:-", "x 2 -:-", "-"]
        ),
        Op("RestoreV2", str(prefix), ["a", "a"], [""], dtypes=[f32]),
        save(tmp_path / "other", one, ["9 2 0,3:-"]),
        Op("SaveV2", str(tmp_path / "other"), ["a", "a"], ["", ""], [1.0, 2.0]),
        Op("MergeV2Checkpoints", [str(tmp_path / "absent")], str(tmp_path / "other")),
        Op("MergeV2Checkpoints", [str(prefix)] * 2, str(tmp_path / "other")),
    ]:
        refuse_steps(op)


def test_failed_save_leaves_the_earlier_checkpoint(tmp_path):
    prefix, values = tmp_path / "ckpt", {"a": rand(f32, 5)}
    on_ours(save(prefix, values))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert isinstance(on_ours(save(prefix, {"a": rand(f32, 5), "b": rand(f32, 5)}, ["", "9 0,2"])), tuple)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_failure_to_place_the_index_puts_the_data_back(tmp_path):
    (tmp_path / "ckpt.index/occupied").mkdir(parents=True)
    data = tmp_path / "ckpt.data-00000-of-00001"
    data.write_bytes(b"earlier")
    assert isinstance(on_ours(save(tmp_path / "ckpt", {"a": np.int32(1)})), tuple)
    assert (data.read_bytes(), len(list(tmp_path.iterdir()))) == (b"earlier", 2)


def test_new_data_under_an_old_index_is_refused(tmp_path):
    prefix, index = tmp_path / "ckpt", tmp_path / "ckpt.index"
    on_ours(save(prefix, {"a": rand(f32, 5)}))
    earlier = index.read_bytes()
    on_ours(save(prefix, {"a": rand(f32, 5)}))
    index.write_bytes(earlier)
    assert on_ours(restore(prefix, {"a": rand(f32)}))[0] == DATA_LOSS


@pytest.mark.parametrize("name", ["ckpt.index", "ckpt.data-00000-of-00001"])
def test_damage_never_gives_wrong_values(name, tmp_path):
    prefix, path, values = tmp_path / "ckpt", tmp_path / name, {"a": rand(i64, 3), "b": tensor(["x", "yz"])}
    on_stock(save(prefix, values))
    sound = path.read_bytes()
    for at in range(len(sound)):
        path.write_bytes(sound[:at])
        assert isinstance(on_ours(restore(prefix, values)), tuple)
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x41]) + sound[at + 1 :])
        found = on_ours(restore(prefix, values))
        if isinstance(found, tuple) or "data" in name:
            assert found[0] == DATA_LOSS
        else:  # The byte was padding.
            assert all(map(np.array_equal, found, values.values()))
    path.unlink()
    code, message = on_ours(restore(prefix, values))
    assert (code, name in message) == (NOT_FOUND, True)


def _checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _block(contents, compression=0):
    stored = contents + bytes([compression])
    return stored + _checksum(stored).to_bytes(4, "little")


def test_index_compressed_as_by_early_releases(tmp_path):
    prefix, index, values = tmp_path / "ckpt", tmp_path / "ckpt.index", {"w" * 40: rand(f32, 3)}
    on_stock(save(prefix, values))
    plain = index.read_bytes()
    rows, run = plain[: plain[-48] - 5], plain.index(b"w") + 1
    head, tail = rows[:run], rows[run + 39 :]
    # A short literal, copies of 11 and 28 bytes from one byte back, and a literal of the long form.
    packed = (
        bytes([len(rows), (len(head) - 1) << 2])
        + head
        + bytes([7 << 2 | 1, 1, 27 << 2 | 2, 1, 0, 60 << 2, len(tail) - 1])
        + tail
    )
    restarts = bytes(4) + bytes([1, 0, 0, 0])
    listing = bytes([0, 1, 2]) + b"x" + bytes([0, len(packed)]) + restarts
    handles = bytes([len(packed) + 5, len(restarts), len(packed) + 18, len(listing)])
    index.write_bytes(
        _block(packed, 1) + _block(restarts) + _block(listing) + handles.ljust(40, b"\0") + plain[-8:]
    )
    assert_restores(prefix, values)


def _as_big_endian(prefix, value):
    """Rewrites a checkpoint of one tensor, as a big-endian machine would have written it."""
    index, data = prefix.with_suffix(".index"), prefix.with_suffix(".data-00000-of-00001")
    if value.dtype == string:
        lengths = np.array([len(text) for text in value], ">u4").tobytes()
        rest = _checksum(lengths).to_bytes(4, "big") + b"".join(value)
        data.write_bytes(bytes(map(len, value)) + rest)
        summed = lengths + rest
    else:
        data.write_bytes(summed := value.byteswap().tobytes())
    plain = index.read_bytes()
    restarts = bytes(4) + bytes([1, 0, 0, 0])
    # The header comes first, and the entry's last field is the checksum.
    header, entry = plain[3 : 3 + plain[2]] + b"\x10\x01", plain[3 + plain[2] : plain[-48] - 17]
    rows = bytes([0, 0, len(header)]) + header + entry + _checksum(summed).to_bytes(4, "little") + restarts
    listing = bytes([0, 1, 2]) + b"x" + bytes([0, len(rows)]) + restarts
    handles = bytes([len(rows) + 5, len(restarts), len(rows) + 18, len(listing)])
    index.write_bytes(
        _block(rows) + _block(restarts) + _block(listing) + handles.ljust(40, b"\0") + plain[-8:]
    )


def test_big_endian(tmp_path):
    prefix, merged, little = tmp_path / "ckpt", tmp_path / "merged", tmp_path / "little"
    for value in *(rand(dtype, 3, 2) for dtype in (f16, f32, i8, i64, c128)), tensor(["one", "", "three"]):
        on_stock(save(prefix, {"w": value}), save(little, {"v": value}))
        _as_big_endian(prefix, value)
        assert_restores(prefix, {"w": value})
        assert "byte order" in on_ours(Op("MergeV2Checkpoints", [str(prefix), str(little)], str(merged)))[1]
        assert on_ours(Op("MergeV2Checkpoints", [str(prefix)], str(merged))) == []
        assert_restores(merged, {"w": value})


def save_version_1(path, values, slices=None):
    op = Op("SaveSlices", str(path), list(values), slices or [""] * len(values), list(values.values()))
    assert on_stock(op) == []


def test_version_1(tmp_path):
    path, shapes = tmp_path / "model.ckpt", [(), (3, 5), (0, 2)]
    types = [f16, f32, f64, c128, i8, i32, i64, qint8, boolean, string]
    values = {f"{dtype}/{shape}": rand(dtype, *shape) for dtype, shape in itertools.product(types, shapes)}
    values |= {f"large/{index}": rand(f32, 300, 300) for index in range(3)}
    save_version_1(path, values)
    assert_restores(path, values)
    for name in "float32/(3, 5)", "large/1", "absent":
        agree("Restore", str(path), name, dt=f32)
    check("RestoreSlice", str(path), "large/2", "300 300 7,2:1,3", dt=f32)
    refuse("Restore", str(path), "large/0", dt=i32)
    refuse("RestoreSlice", str(path), "large/0", "300 301 -:-", dt=f32)
    refuse("Restore", str(tmp_path / "absent"), "large/0", dt=f32)
    (tmp_path / "text").write_text("Not a checkpoint")
    refuse("Restore", str(tmp_path / "text"), "large/0", dt=f32)


def test_version_1_in_shards(tmp_path):
    whole = rand(f32, 6, 4)
    for shard, (extents, part) in enumerate({"0,2:-": whole[:2], "2,4:-": whole[2:]}.items()):
        values = {"w": part, f"only in {shard}": np.int32(shard)}
        save_version_1(tmp_path / f"ckpt-0000{shard}-of-00002", values, [f"6 4 {extents}", ""])
    pattern = tmp_path / "ckpt-?????-of-00002"
    assert_restores(pattern, {"w": whole, "only in 1": np.int32(1)})
    check("RestoreSlice", str(pattern), "w", "6 4 1,3:1,2", dt=f32)
    check_against([whole], restore(tmp_path / "ckpt", {"w": whole}))


def test_damage_to_version_1_never_gives_wrong_values(tmp_path):
    path, values = tmp_path / "ckpt", {"a": rand(i64, 3), "b": tensor(["x", "yz"])}
    save_version_1(path, values)
    sound = path.read_bytes()
    for at in range(len(sound)):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x41]) + sound[at + 1 :])
        found = on_ours(restore(path, values))
        assert (
            found[0] == DATA_LOSS
            if isinstance(found, tuple)
            else all(map(np.array_equal, found, values.values()))
        )


def _list_with_gaps():
    return Op("TensorListScatterV2", np.float32([[1, 2], [3, 4]]), [1, 3], [2], 5, element_dtype=f32)


def _stacked(variant):
    return Op("TensorListStack", variant, tensor(-1), element_dtype=f32)


RAGGED = {"input_ragged_rank": 1, "output_ragged_rank": 1, "Tvalues": string, "Tsplits": i32}
# How to make each kind of variant, and how to look into it.
VARIANTS = {
    "list": (_list_with_gaps, _stacked),
    "optional list": (
        lambda: Op("OptionalFromValue", [_list_with_gaps()]),
        lambda v: _stacked(Op("OptionalGetValue", v, output_types=[variant], output_shapes=[[]])),
    ),
    "none": (lambda: Op("OptionalNone"), lambda v: Op("OptionalHasValue", v)),
    "map": (
        lambda: Op("TensorMapInsert", Op("EmptyTensorMap"), tensor("key"), np.int32([7, 8])),
        lambda v: Op("TensorMapLookup", v, tensor("key"), value_dtype=i32),
    ),
    "ragged": (
        lambda: Op("RaggedTensorToVariant", [np.int32([0, 2, 3])], tensor([*"abc"]), batched_input=False),
        lambda v: Op("RaggedTensorFromVariant", v, **RAGGED),
    ),
    "sparse": (
        lambda: Op("SerializeSparse", [[0, 1]], np.float32([5]), [2, 2], out_type=variant),
        lambda v: Op("DeserializeSparse", v, dtype=f32),
    ),
}


def _arrays(results):
    assert isinstance(results, list), results
    return [value.tolist() for value in results if isinstance(value, np.ndarray)]


@pytest.mark.parametrize("kind", VARIANTS)
@WRITERS
def test_variants_both_ways(write, kind, tmp_path):
    make, look = VARIANTS[kind]
    expected = _arrays(on_stock(look(make())))
    assert expected
    (serialized,) = _arrays(
        write(Op("SaveV2", str(tmp_path / "ckpt"), ["v"], [""], [make()]), Op("SerializeTensor", make()))
    )
    for read in on_ours, on_stock:
        restored = Op("RestoreV2", str(tmp_path / "ckpt"), ["v"], [""], dtypes=[variant])
        assert _arrays(read(look(restored))) == expected
        assert _arrays(read(look(Op("ParseTensor", serialized, out_type=variant)))) == expected


def test_summaries():
    for dtype in dtypes("ScalarSummary"):
        check("ScalarSummary", ["a", "b"], rand(dtype, 2))
        check("HistogramSummary", "h", rand(dtype, 20, 5))
    for values in [0.0, 1e-13, -1e-12, 1e30, -1e30], rand(f32, 0), [np.nan], [np.inf]:
        agree("HistogramSummary", "h", values)
    for values in rand(f32, 2, 2), rand(string, 2), rand(i32):
        for metadata in b"\x0a\x06\x0a\x04text", b"":
            check("TensorSummaryV2", "t", values, metadata)
    first, second = Op("ScalarSummary", "a", 0.0), Op("HistogramSummary", "b", [1.0])
    check("MergeSummary", [first, second])
    refuse("MergeSummary", [first, first])
    refuse("MergeSummary", [b"\xff"])
    refuse("ScalarSummary", ["a"], [1.0, 2.0])
    refuse("HistogramSummary", ["a"], [1.0])


def _events_without_times(folder):
    (path,) = folder.glob("events.out.tfevents.*.suffix")
    data, events = path.read_bytes(), []
    while data:
        size = int.from_bytes(data[:8], "little")
        events.append(data[12 + 9 : 12 + size])
        data = data[16 + size :]
    return events[1:]


def test_event_files_hold_what_stock_writes(tmp_path):
    values = rand(f32, 50)
    for run, folder in (on_ours, tmp_path / "ours/run"), (on_stock, tmp_path / "stock/run"):
        writer = Op("SummaryWriter", shared_name="events")
        steps = [
            Op("CreateSummaryFileWriter", writer, str(folder), 100, 100_000, ".suffix"),
            Op("WriteScalarSummary", writer, 1, "loss", 0.5),
            Op("WriteHistogramSummary", writer, 2, "weights", values),
            Op("WriteSummary", writer, 3, values, "tensor", b"\x0a\x06\x0a\x04text"),
            Op("WriteRawProtoSummary", writer, 4, Op("ScalarSummary", "raw", 2.0)),
            Op("FlushSummaryWriter", writer),
        ]
        assert run(*steps) == []
        assert len(_events_without_times(folder)) == 4
        assert run(Op("CloseSummaryWriter", writer)) == []
    assert _events_without_times(tmp_path / "ours/run") == _events_without_times(tmp_path / "stock/run")
    refuse("WriteScalarSummary", writer, 1, "loss", 0.5)
