//! Generates the table in `docs/operators.md`.

use std::fmt::Write;

use crate::ops::definition::Symbolic;
use crate::ops::{Arity, Op, Registry, Slot, SlotKind};

const HEADING: &str = "| Operator | Opset | Operands | Attributes | Inference | `eval` | Formula |\n|---|---|---|---|---|---|---|\n";

fn table() -> String {
    let mut table = HEADING.to_owned();
    for op in Registry::default()
        .names()
        .filter_map(|name| Op::standard(&name))
    {
        let signature = op.signature();
        let (operands, attributes) = signature.slots.split_at(signature.operand_count());
        let list = |slots: &[Slot]| {
            let marked = |slot: &Slot| match (slot.kind, slot.arity) {
                (SlotKind::Operand, Arity::Optional) => format!("`{}?`", slot.name),
                (_, Arity::Variadic) => format!("`{}...`", slot.name),
                _ => format!("`{}`", slot.name),
            };
            slots.iter().map(marked).collect::<Vec<_>>().join(" ")
        };
        let inference = match op.definition().symbolic {
            Symbolic::Moved | Symbolic::Computed(_) => "values",
            Symbolic::Opaque if op.can_infer() || ["If", "Loop"].contains(&&*op.name().name) => {
                "shapes"
            }
            Symbolic::Opaque => "",
        };
        let runs = op.can_eval() || crate::eval::runs_without_kernel(op.name());
        let (since, runs) = (
            signature.since().unwrap().max(crate::ops::OLDEST_OPSET),
            if runs { "yes" } else { "" },
        );
        writeln!(
            table,
            "| {op} | {since} | {} | {} | {inference} | {runs} | {} |",
            list(operands),
            list(attributes),
            if op.has_formula() { "yes" } else { "" }
        )
        .unwrap();
    }
    table
}

#[test]
fn the_table_of_operators_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operators.md");
    let manual = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let current = manual.split("| Operator |").next().unwrap().to_owned() + &table();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &current).unwrap();
    } else {
        assert!(
            manual == current,
            "docs/operators.md is out of date: run this test with UPDATE_DOCS=1"
        );
    }
}
