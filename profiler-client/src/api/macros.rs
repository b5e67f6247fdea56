//! The macros that make sites. With the feature `disabled` they leave nothing behind.

/// Makes a region from here to the end of the block.
///
/// ```
/// let total: u64 = {
///     ktau::scope!("sum");
///     (1..=100).sum()
/// };
/// # assert_eq!(total, 5050);
/// ```
///
/// Options give it a [`Kind`](crate::Kind) and [labels](crate::label), and keep it apart from
/// regions of the same name at other sites:
///
/// ```
/// ktau::scope!("blur", kind = ktau::Kind::Wrapper, labels = &["avx2"], separate = true);
/// ```
#[macro_export]
macro_rules! scope {
    ($name:expr $(,)?) => {
        $crate::unless_disabled! {{ let _ktau_scope = $crate::site!($name).enter(); } else { let _ = $name; }}
    };
    ($name:expr, $($options:tt)+) => {
        $crate::unless_disabled! {
            { let _ktau_scope = $crate::site!($name, $($options)+).enter_labelled(); } else { let _ = $name; }
        }
    };
}

/// Makes the polls of a future one call of a region. The options are those of [`scope!`].
///
/// ```
/// async fn fetch() -> u32 {
///     ktau::profiled!(async { 7 }, "fetch").await
/// }
/// ```
#[macro_export]
macro_rules! profiled {
    ($future:expr, $($site:tt)+) => {
        $crate::unless_disabled!({ $crate::site!($($site)+).wrap($future) } else { $future })
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! site {
    ($name:expr $(, $option:ident = $value:expr)* $(,)?) => {{
        static SITE: $crate::Site =
            $crate::Site::new($name, ::core::file!(), ::core::line!())$(.$option($value))*;
        &SITE
    }};
}

#[cfg(not(feature = "disabled"))]
#[doc(hidden)]
#[macro_export]
macro_rules! unless_disabled {
    ({ $($enabled:tt)* } else { $($disabled:tt)* }) => { $($enabled)* };
}

#[cfg(feature = "disabled")]
#[doc(hidden)]
#[macro_export]
macro_rules! unless_disabled {
    ({ $($enabled:tt)* } else { $($disabled:tt)* }) => { $($disabled)* };
}
