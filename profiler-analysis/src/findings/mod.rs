//! The sentences that open the text report and the page: where the time went, and what stands out.
//! The manual's page on reports states each rule.

mod finding;
mod spending;
mod standing_out;
mod subject;

use ktau_core::model::profile::Profile;

pub use self::finding::{Deeper, Finding};
pub(crate) use self::spending::headline;
use self::subject::Subject;
use crate::overview::Overview;

/// Where the time went, and then what stands out, or that nothing does.
pub fn of(profile: &Profile, overview: &Overview) -> Vec<Finding> {
    let subject = Subject::new(profile, overview);
    [spending::findings(&subject), standing_out::findings(&subject)].concat()
}
