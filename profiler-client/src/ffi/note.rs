//! Offers a table to ktau's preloaded libraries. A program that is linked with `libktau.a` exports no
//! symbols, so they find it through an ELF note.

/// Makes a note of type `$kind` that leads to the address of `$table`. The control page must refer
/// to `$symbol`, so that a static link takes this object file.
macro_rules! offer_in_note {
    ($symbol:literal, $kind:expr, $table:path) => {
        std::arch::global_asm!(
            ".pushsection .data.rel.ro.ktau, \"aw\"",
            ".balign 8",
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!($symbol, ":"),
            "4: .quad {table}",
            ".popsection",
            ".pushsection .note.ktau, \"a\", @note",
            ".balign 4",
            ".long 5, 4, {kind}",
            ".asciz \"ktau\"",
            ".balign 4",
            ".long 4b - .",
            ".popsection",
            table = sym $table,
            kind = const $kind,
        );
    };
}

pub(super) use offer_in_note;
