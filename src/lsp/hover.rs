//! What is shown of the name under the pointer. It is plain text, so nothing that a file says can
//! become a link or an image.

use ls_types::{Hover, HoverContents, MarkupContent, MarkupKind};

use super::cursor::{Cursor, Meaning};
use super::recovery;
use super::scope::Item;
use super::workspace::Language;
use crate::formats::text;
use crate::ir::{DType, Tensor, Type};
use crate::ops::{Arity, Op, Slot, SlotKind};

/// How much is shown of an item's text.
const MOST_LINES: usize = 12;

pub fn hover(cursor: &Cursor) -> Option<Hover> {
    let (meaning, span) = cursor.meaning()?;
    let paragraphs = match meaning {
        Meaning::Operator(op) => vec![slots(&op), versions(&op)],
        Meaning::Item(item) => {
            let op = (cursor.scope.operator(&item.name)).filter(|_| item.keyword == "op");
            let slots = op.as_ref().map(slots).unwrap_or_default();
            vec![excerpt(&item), item.documentation(), slots]
        }
        Meaning::Native(function) => vec![function.usage(), function.documentation.to_owned()],
        Meaning::Slot(callee, own) => vec![slot(&own), format!("A slot of {callee}.")],
        Meaning::Variable(binder) => vec![typed_value(cursor, binder)?],
        Meaning::Local(_, block) => vec![cursor.text(block.tokens.start..block.body).to_owned()],
        Meaning::File(_) => return None,
    };
    let paragraphs = Vec::from_iter(paragraphs.into_iter().filter(|own| !own.is_empty()));
    Some(Hover {
        contents: HoverContents::Markup(MarkupContent {
            kind: MarkupKind::PlainText,
            value: paragraphs.join("\n\n"),
        }),
        range: Some(cursor.document.text.range(&span)),
    })
}

fn excerpt(item: &Item) -> String {
    let mut lines = item.text().lines();
    let shown = Vec::from_iter(lines.by_ref().take(MOST_LINES)).join("\n");
    shown + lines.next().map_or("", |_| "\n    …")
}

/// An operator's name, and a line for each of its slots.
fn slots(op: &Op) -> String {
    let lines = op
        .signature()
        .slots
        .iter()
        .map(|own| format!("\n    {},", slot(own)));
    format!("{op}({}\n)", String::from_iter(lines))
}

fn versions(op: &Op) -> String {
    let results = match op.signature().results.clone().into_inner() {
        (1, 1) => "1 result.".to_owned(),
        (least, most) if least == most => format!("{least} results."),
        (least, usize::MAX) => format!("{least} or more results."),
        (least, most) => format!("{least} to {most} results."),
    };
    let since = op
        .signature()
        .since()
        .map(|opset| format!(" Since opset {opset}."));
    results + &since.unwrap_or_default()
}

/// As in `B?: tensor` and `group: int = 1`.
pub fn slot(slot: &Slot) -> String {
    let kind = match slot.kind {
        SlotKind::Operand => "operand",
        SlotKind::Type => "type",
        other => text::kind_word(other),
    };
    let written = |default: &Tensor| {
        let code = default
            .to_i64s()
            .ok()
            .filter(|_| slot.kind == SlotKind::Type);
        let dtype = code.and_then(|code| DType::from_code(*code.first()?));
        dtype.map_or_else(|| text::brief(default), |dtype| dtype.to_string())
    };
    match (slot.arity, &slot.default) {
        (_, Some(default)) => format!("{}: {kind} = {}", slot.name, written(default)),
        (Arity::Required, _) => format!("{}: {kind}", slot.name),
        (Arity::Optional, _) => format!("{}?: {kind}", slot.name),
        (Arity::Variadic, _) => format!("{}...: {kind}", slot.name),
    }
}

/// A value of graph text with its inferred type, unless another value of its name has another.
fn typed_value(cursor: &Cursor, binder: usize) -> Option<String> {
    (cursor.document.language == Language::Graph && cursor.tokens.before(binder) != "@")
        .then_some(())?;
    let (name, graph) = (
        cursor.tokens.name(binder)?,
        recovery::read(cursor.document, &cursor.scope.registry).1?,
    );
    let mut types = graph
        .values
        .iter()
        .filter(|own| own.name == name)
        .map(|own| &own.ty);
    let ty = types
        .next()
        .filter(|&first| *first != Type::Unknown && types.all(|own| own == first))?;
    Some(format!("{}: {ty}", cursor.text(binder..binder + 1)))
}
