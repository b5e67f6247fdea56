//! What a binding for another language needs beyond regions.

use std::ffi::c_int;

use ktau_core::engine::EngineLoss;
use ktau_core::engine::site::flag;

use crate::api::interned;
use crate::api::scope::Site;
use crate::runtime::{self, if_awake};

/// `enum ktau_loss`.
const LOSSES: [EngineLoss; 3] =
    [EngineLoss::HookReplaced, EngineLoss::HookCallMissed, EngineLoss::ChildTerminated];

#[unsafe(no_mangle)]
pub extern "C" fn ktau_region_resumed(region: Option<&'static Site>) -> Option<&'static Site> {
    let site = region?.0;
    if site.flags & flag::RESUMED != 0 {
        return region;
    }
    let resumed = site.resumed();
    interned::find(resumed.key).or_else(|| runtime::quietly(|| interned::add(&resumed)))
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_count_loss(loss: c_int) {
    let known = usize::try_from(loss).ok().and_then(|index| LOSSES.get(index));
    if_awake(|recorder| {
        recorder.engine_mut().count(known.copied().unwrap_or(EngineLoss::BadInput))
    });
}
