//! A thread's messages and collectives.

use ktau_core::Group;
use ktau_core::model::mpi::{Mpi, bucket_bounds};
use ktau_core::model::profile::Profile;
use serde::Serialize;
use serde_json::json;

use super::value::Lazy;

pub(super) fn messages(mpi: &Mpi) -> impl Serialize {
    Lazy(|| {
        mpi.messages.iter().map(|it| {
            json!({ "function": it.function, "peer": it.peer, "calls": it.calls,
                    "sends": it.sent.messages, "sent_bytes": it.sent.bytes,
                    "receives": it.received.messages, "received_bytes": it.received.bytes })
        })
    })
}

pub(super) fn sizes(mpi: &Mpi) -> impl Serialize {
    Lazy(|| {
        mpi.sizes.iter().map(|it| {
            let (least, most) = bucket_bounds(it.bucket);
            json!({ "function": it.function, "min_bytes": least, "max_bytes": most,
                    "sends": it.sent, "receives": it.received })
        })
    })
}

pub(super) fn collectives(part: &Profile, mpi: &Mpi) -> impl Serialize {
    let has_kernel = part.run.measured.contains(Group::Kernel);
    Lazy(move || {
        mpi.collectives.iter().map(move |it| {
            let routines = it.before.routines(&part.events).into_iter();
            let routines = routines.filter(|it| it.amount.exclusive_ns > 0).map(|it| {
                json!({ "group": it.group.name(), "name": it.name,
                        "exclusive_ns": it.amount.exclusive_ns })
            });
            json!({ "name": it.name, "file": it.file, "line": (it.line != 0).then_some(it.line),
                    "communicator": { "first": it.members.first, "last": it.members.last,
                                      "size": it.members.size },
                    "calls": it.calls, "inside_ns": it.inside_ns,
                    "before": { "wall_ns": it.before.wall_ns(),
                                "user_ns": has_kernel.then_some(it.before.user_ns),
                                "routines": has_kernel.then(|| routines.collect::<Vec<_>>()) } })
        })
    })
}
