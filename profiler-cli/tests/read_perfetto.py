"""Prints, as JSON, what Perfetto's own message definitions find in a trace."""

import json
import sys

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

with open(sys.argv[1], "rb") as file:
    trace = Trace.FromString(file.read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "a field is not one of Perfetto's"

names, categories, tracks, stacks, slices, counters = {}, {}, {}, {}, [], []
wakers, flows = {}, []
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id
    names.update((name.iid, name.name) for name in packet.interned_data.event_names)
    categories.update((name.iid, name.name) for name in packet.interned_data.event_categories)
    if packet.HasField("track_descriptor"):
        tracks[packet.track_descriptor.uuid] = packet.track_descriptor
    if not packet.HasField("track_event"):
        continue
    event = packet.track_event
    track, stack = tracks[event.track_uuid], stacks.setdefault(event.track_uuid, [])
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        stack.append((names[event.name_iid], categories[event.category_iids[0]], packet.timestamp))
    elif event.type == TrackEvent.TYPE_SLICE_END:
        path = "/".join(name for name, _, _ in stack)
        _, category, start = stack.pop()
        slices.append([track.thread.tid, path, category, start, packet.timestamp])
    elif event.type == TrackEvent.TYPE_INSTANT:
        end = [track.thread.tid, names[event.name_iid]]
        wakers.update((flow, end) for flow in event.flow_ids)
        flows.extend(wakers.pop(flow) + end for flow in event.terminating_flow_ids)
    else:
        assert event.type == TrackEvent.TYPE_COUNTER and track.HasField("counter")
        tid = tracks[track.parent_uuid].thread.tid
        counters.append([tid, track.name, packet.timestamp, event.counter_value])
assert not any(stacks.values()), "a slice never ends"
assert not wakers, "a flow never ends"
print(json.dumps({"slices": slices, "counters": counters, "flows": flows}))
