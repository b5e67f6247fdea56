//! The budget files of `ktau check`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match ktau_analysis::check::parse_budgets(bytes) {
        Ok(budgets) => assert!(budgets.iter().all(|budget| !budget.limits.is_empty())),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
