//! The options of a [`Site`], and sites that are made at run time.

use ktau_core::engine::site::flag;
use ktau_core::model::tree::FunctionKind as Kind;

use super::interned;
use super::scope::{Scope, Site};
use crate::runtime;

impl Site {
    /// A site whose name is known only at run time. Equal arguments give the same site, which is
    /// never freed. Without memory for it, a site named `[overflow]` stands in.
    ///
    /// ```
    /// for stage in ["read", "decode"] {
    ///     let _scope = ktau::Site::get(&format!("stage {stage}"), file!(), line!()).enter();
    /// }
    /// ```
    #[inline]
    pub fn get(name: &str, file: &str, line: u32) -> &'static Self {
        static OVERFLOW: Site = Site::new(ktau_core::model::tree::OVERFLOW_NAME, "", 0);
        if cfg!(feature = "disabled") {
            return &OVERFLOW;
        }
        interned::site(name.as_bytes(), file.as_bytes(), line, 0).unwrap_or(&OVERFLOW)
    }

    /// The option `kind` of [`scope!`](crate::scope).
    #[must_use]
    pub const fn kind(mut self, kind: Kind) -> Self {
        self.0.flags = self.0.flags & !flag::GENERAL | flags_of(kind);
        self
    }

    /// The option `separate` of [`scope!`](crate::scope).
    #[must_use]
    pub const fn separate(mut self, separate: bool) -> Self {
        self.0.flags = self.0.flags & !flag::SEPARATE | if separate { flag::SEPARATE } else { 0 };
        self
    }

    /// The option `labels` of [`scope!`](crate::scope).
    #[must_use]
    pub const fn labels(mut self, labels: &'static [&'static str]) -> Self {
        self.1 = labels;
        self
    }

    /// Like [`Site::enter`], and gives the call the site's [labels](Site::labels).
    #[inline(always)]
    pub fn enter_labelled(&self) -> Scope {
        let scope = self.enter();
        if !self.1.is_empty() {
            runtime::if_awake(|recorder| {
                for label in self.1 {
                    recorder.label(label.as_bytes());
                }
            });
        }
        scope
    }
}

/// Also a kind's number in the C interface.
pub(crate) const fn flags_of(kind: Kind) -> u32 {
    match kind {
        Kind::Function => 0,
        Kind::Marker => flag::MARKER,
        Kind::Wrapper => flag::WRAPPER,
        Kind::General => flag::GENERAL,
    }
}
