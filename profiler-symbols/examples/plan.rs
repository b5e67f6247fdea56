//! Prints where the functions of a file would be probed: `plan FILE PATTERN`.

use ktau_core::text::printable;
use ktau_symbols::{Binary, ElfFile};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, pattern] = &arguments[..] else { return Err("usage: plan FILE PATTERN".into()) };
    let binary = Binary::load(ElfFile::open(file)?)?;
    for function in binary.find(&pattern.parse()?).map_err(|error| error.to_string())? {
        let name = printable(&function.row_name());
        match binary.plan(&function) {
            Err(refusal) => println!("cannot probe {name}: {refusal}"),
            Ok(plan) => {
                println!("{name}: code {:x?}, loops to entry: {}", plan.code, plan.loops_to_entry);
                plan.points.iter().for_each(|point| println!("  {point:x?}"));
            }
        }
    }
    Ok(())
}
