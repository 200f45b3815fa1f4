"""Each export, read by what its users read it with."""

import csv
import json
import pickle
import subprocess

import pytest
from harness import MIB, TORCHES, bytes_of, line_of, python_of, read_report, whyoom
from viewers import FORMULA, JOBS, MARKUP, SPELLED_ESCAPES, Recordings, export, sums_by

# It is loaded by its path, which saves importing PyTorch.
MEMORY_VIZ = """
import importlib.util, json, pathlib, pickle, runpy, sys
folder = pathlib.Path(importlib.util.find_spec("torch").origin).parent
viz = runpy.run_path(str(folder / "cuda/_memory_viz.py"))
data = pickle.load(open(sys.argv[1], "rb"))
seen = {name: viz[name](data) for name in ("segsum", "trace", "trace_plot", "segment_plot")}
print(json.dumps({**seen, "flames": viz["memory"](data, format_flamegraph=str)}))
"""


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return Recordings(tmp_path_factory)


@pytest.mark.parametrize("torch", TORCHES[:2])
@pytest.mark.parametrize("name", ["transformer", "expandable", "odd_names", "tensorflow"])
def test_memory_viz_reads_the_snapshot(recordings, tmp_path, name, torch):
    path, moment = export(recordings[name], tmp_path / "oom.pickle"), recordings.moment(name)
    seen = json.loads(subprocess.check_output([python_of(torch), "-c", MEMORY_VIZ, path]))
    flames = [line.rsplit(" ", 1) for line in seen["flames"].splitlines()]
    states = sums_by(
        [{"state": stack.split(";")[1], "bytes": size} for stack, size in flames],
        lambda one: one["state"],
    )
    assert states["active_allocated"] == bytes_of(moment)
    assert states.get("inactive", 0) == moment["ledger"]["pool_unused"]
    assert ("raise OutOfMemoryError" in seen["trace"]) == ("request" in moment)
    if name == "odd_names":
        assert MARKUP in seen["flames"] and "\x1b" not in seen["flames"]
    elif name != "expandable":
        largest = next(g for g in moment["allocations"] if g["layer"] and g["shape"])
        assert (
            f"{largest['layer']} {json.dumps(largest['shape']).replace(' ', '')}" in seen["flames"]
        )


def test_the_snapshots_segments_are_pytorchs_own(recordings, tmp_path):
    def layout(segments):
        return {s["address"]: [(b["size"], b["state"]) for b in s["blocks"]] for s in segments}

    ours = pickle.loads(export(recordings["fragmented"], tmp_path / "oom.pickle").read_bytes())
    assert layout(ours["segments"]) == layout(recordings.facts("fragmented")["segments"])


def test_a_snapshot_of_ranks_says_which_it_holds(recordings, tmp_path):
    path = tmp_path / "oom.pickle"
    assert "this is rank 5" in whyoom("report", recordings["ranks"], "-o", path).stderr
    snapshot = pickle.loads(
        export(recordings["ranks"], path, "--rank", "2", "--at", "peak").read_bytes()
    )
    (rank,) = (one for one in read_report(recordings["ranks"])["processes"] if one["rank"] == 2)
    assert sum(one["allocated_size"] for one in snapshot["segments"]) == bytes_of(rank["peaks"][0])


def read_trace(path):
    """Each track's events, by its process's name and its own."""
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    descriptors, tracks = {}, {}
    for packet in trace.packet:
        if packet.HasField("track_descriptor"):
            descriptors[packet.track_descriptor.uuid] = packet.track_descriptor
            continue
        event = packet.track_event
        track = descriptors[event.track_uuid]
        assert track.HasField("counter") == (event.type == event.TYPE_COUNTER)
        notes = {
            note.name: getattr(note, note.WhichOneof("value")) for note in event.debug_annotations
        }
        process = tracks.setdefault(descriptors[track.parent_uuid].process.process_name, {})
        process.setdefault(track.name, []).append(
            {"name": event.name, "value": event.counter_value, "time": packet.timestamp, **notes}
        )
    return tracks


@pytest.mark.parametrize("name", ["leak", "odd_names"])
def test_perfettos_schema_reads_the_trace(recordings, tmp_path, name):
    (tracks,) = read_trace(export(recordings[name], tmp_path / "oom.pftrace")).values()
    oom = recordings.moment(name)
    failure = tracks["GPU 0 events"][-1]
    for name_of_track, wanted in (("live", {}), ("parameter", {"role": "parameter"})):
        values = {event["time"]: event["value"] for event in tracks[f"GPU 0 {name_of_track}"]}
        assert values[failure["time"]] == bytes_of(oom, **wanted)
    highest = max(event["value"] for event in tracks["GPU 0 live"])
    assert highest - oom["ledger"]["outside_pool"] == recordings.facts(name)["peak"]
    assert (failure["name"], failure["requested"]) == ("out of memory", oom["request"]["bytes"])
    held = tracks["GPU 0 allocations at the oom"]
    assert sums_by(held, lambda one: one["role"]) == sums_by(
        oom["allocations"], lambda one: one["role"]
    )
    if name == "leak":
        assert tracks["steps"][-2]["name"] == f"step {oom['step']}"
        times = [event["time"] for event in tracks["steps"]]
        assert times == sorted(times)
    else:
        assert {MARKUP, FORMULA, SPELLED_ESCAPES} <= {event["name"] for event in held}


def test_a_trace_has_every_rank(recordings, tmp_path):
    tracks = read_trace(export(recordings["ranks"], tmp_path / "oom.pftrace"))
    assert sorted(name.split(",")[0] for name in tracks) == [f"rank {n}" for n in range(8)]


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def test_the_csv_has_every_group(recordings, tmp_path):
    rows, oom = (
        read_csv(export(recordings["leak"], tmp_path / "oom.csv")),
        recordings.moment("leak"),
    )
    assert [(int(row["bytes"]), row["role"], row["layer"]) for row in rows] == [
        (group["bytes"], group["role"], group["layer"] or "") for group in oom["allocations"]
    ]
    assert (rows[0]["file"], int(rows[0]["line"])) == (str(JOBS), line_of(JOBS, "leak"))
    assert (rows[0]["shape"], int(rows[0]["bytes"])) == (
        "[8,256,1024]",
        (oom["step"] - 1) * 8 * MIB,
    )


def test_the_csv_of_ranks_at_their_peaks(recordings, tmp_path):
    rows = read_csv(export(recordings["ranks"], tmp_path / "oom.csv", "--at", "peak"))
    ranks = read_report(recordings["ranks"])["processes"]
    assert sums_by(rows, lambda row: int(row["rank"])) == {
        one["rank"]: bytes_of(one["peaks"][0]) for one in ranks
    }


def test_no_cell_is_a_formula_or_an_escape(recordings, tmp_path):
    rows = read_csv(export(recordings["odd_names"], tmp_path / "oom.csv"))
    assert {MARKUP, f"'{FORMULA}", SPELLED_ESCAPES, "層"} <= {row["layer"] for row in rows}
    assert all(
        cell.isprintable() and not cell.startswith(tuple("=+-@"))
        for row in rows
        for cell in row.values()
    )
