//! The names that could stand at the cursor. The editor narrows them down by what is typed.

use indexmap::IndexMap;
use ls_types::{CompletionItem, CompletionItemKind as Kind, Documentation, TextEdit};

use super::cursor::{Call, Cursor, Outline};
use super::hover;
use super::variables::INNER_WORDS;
use crate::formats::text;
use crate::ir::DType;
use crate::ops::{Arity, Op};
use crate::rules::{Function, built_in_names};
use crate::syntax::lexer::Token;
use crate::syntax::pieces::{ITEM_WORDS, LINE_WORDS, MODIFIERS, Piece};

/// The suggestions so far, the likeliest first. The first with each label hides the others.
struct Suggestions<'c> {
    cursor: &'c Cursor<'c>,
    /// The first token of the name that is being typed, or else the token after the cursor.
    index: usize,
    items: IndexMap<String, CompletionItem>,
}

pub fn complete(cursor: &Cursor) -> Vec<CompletionItem> {
    let Some(index) = start_of_name(cursor) else {
        return Vec::new();
    };
    let mut all = Suggestions {
        cursor,
        index,
        items: IndexMap::new(),
    };
    match (&cursor.outline, cursor.piece_before(index)) {
        (Outline::Graph(blocks), _) if blocks.is_in_body(index) => all.in_graph(),
        (Outline::Graph(_), _) => all.around_graph(),
        (_, Some(piece)) if index < piece.tokens.end || !is_closed(cursor, piece) => {
            all.in_item(piece)
        }
        _ => all.keywords(&[ITEM_WORDS, MODIFIERS].concat()),
    }
    let typed = cursor.tokens.start(index).min(cursor.offset)..cursor.offset;
    let range = cursor.document.text.range(&typed);
    let finish = |(position, item): (usize, CompletionItem)| CompletionItem {
        sort_text: Some(format!("{position:06}")),
        text_edit: Some(
            TextEdit::new(range, item.insert_text.unwrap_or(item.label.clone())).into(),
        ),
        insert_text: None,
        ..item
    };
    all.items.into_values().enumerate().map(finish).collect()
}

/// `None` in a comment, a string or a number.
fn start_of_name(cursor: &Cursor) -> Option<usize> {
    let (tokens, next) = (&cursor.tokens, cursor.tokens.count_before(cursor.offset));
    let last = next.saturating_sub(1);
    let end = tokens.span(last..next).end.min(cursor.offset);
    let gap = &cursor.document.text.as_str()[if next == 0 { 0 } else { end }..cursor.offset];
    if gap.rsplit('\n').next()?.contains("//") {
        return None;
    }
    match tokens.get(last).filter(|_| next > 0 && gap.is_empty()) {
        Some(Token::Text(_) | Token::Integer(_) | Token::Float(_)) => None,
        Some(Token::Symbol(unclosed)) if unclosed.starts_with('"') => None,
        Some(Token::Symbol(".")) => Some(tokens.dotted(last.checked_sub(1)?)?.tokens.start),
        Some(Token::Symbol(_)) | None => Some(next),
        Some(_) => Some(tokens.dotted(last).map_or(last, |name| name.tokens.start)),
    }
}

fn is_closed(cursor: &Cursor, piece: &Piece) -> bool {
    match cursor.tokens.before(piece.tokens.end) {
        ";" if piece.keyword == "target" => cursor.tokens.before(piece.tokens.end - 1) == "}",
        last => [";", "}"].contains(&last),
    }
}

impl Suggestions<'_> {
    fn in_item(&mut self, piece: &Piece) {
        let (tokens, index) = (&self.cursor.tokens, self.index);
        let before = tokens.before(index);
        let mut lines = piece
            .lines(tokens)
            .into_iter()
            .filter(|_| piece.keyword == "target");
        let line = lines.rfind(|line| line.start < index);
        let line = line.map(|own| own.start + usize::from(tokens.spelling(own.start) == "not"));
        match (piece.keyword, before) {
            (_, "use") => {
                let files = built_in_names().map(|name| format!("std.{name}"));
                for name in ["std".to_owned()].into_iter().chain(files) {
                    self.add(name, Kind::MODULE, "", "");
                }
            }
            (_, "extends") => self.items(&["target"]),
            (_, "extern") => self.keywords(&["op"]),
            (_, "approx" | "always" | "lowering") => {
                self.keywords(&["rule", "approx", "always", "lowering"])
            }
            // A new name comes next.
            _ if ITEM_WORDS.contains(&before) || ["some", "for"].contains(&before) => {}
            ("target", "{" | ";") => self.keywords(&[LINE_WORDS, &["not"]].concat()),
            ("target", _) if line.is_none() => self.keywords(&["extends"]),
            ("target", _) if line == Some(index) => {
                self.keywords(&["avoids", "fuses", "keeps", "lacks", "lowers"])
            }
            ("family", _) => self.operators(),
            _ if line.is_some_and(|own| match tokens.spelling(own) {
                "lacks" => (own..index).all(|at| !["(", "@"].contains(&tokens.spelling(at))),
                word => ["has", "layout", "only"].contains(&word),
            }) =>
            {
                self.operators();
            }
            (_, "..") => self.variables(),
            _ => {
                self.slots();
                self.variables();
                self.items(&["let", "pattern"]);
                for function in Function::built_in() {
                    let name = function.name.to_string();
                    self.add(
                        name,
                        Kind::FUNCTION,
                        &function.usage(),
                        function.documentation,
                    );
                }
                self.operators();
                self.element_types();
                self.keywords(INNER_WORDS);
            }
        }
    }

    fn around_graph(&mut self) {
        match self.cursor.tokens.before(self.index) {
            "target" => self.items(&["target"]),
            ":" => self.element_types(),
            "(" | "," => self.variables(),
            ";" | "}" => self.keywords(GRAPH_WORDS),
            _ if self.index == 0 => self.keywords(GRAPH_WORDS),
            _ => {}
        }
    }

    fn in_graph(&mut self) {
        let cursor = self.cursor;
        match cursor.tokens.before(self.index) {
            ":" => self.element_types(),
            "@" => self.variables(),
            "{" | ";" => self.keywords(&["const"]),
            _ => {
                self.slots();
                self.variables();
                for (name, block) in cursor.local_functions() {
                    let header = cursor.text(block.tokens.start..block.body);
                    self.add(
                        cursor.text(name.tokens).to_owned(),
                        Kind::FUNCTION,
                        header,
                        "",
                    );
                }
                self.operators();
                for (name, usage) in GRAPH_FUNCTIONS {
                    self.add((*name).to_owned(), Kind::FUNCTION, usage, "");
                }
                self.element_types();
            }
        }
    }

    /// At the start of an argument, the slots that the call does not give yet.
    fn slots(&mut self) {
        let (cursor, tokens, index) = (self.cursor, &self.cursor.tokens, self.index);
        let call = cursor
            .call_around(index)
            .filter(|own| own.arguments.contains(&index));
        let Some(Call { callee, arguments }) = call else {
            return;
        };
        let is_named = |own: usize| tokens.spelling(own + 1) == "=";
        let others = arguments
            .iter()
            .copied()
            .filter(|&own| own != index && is_named(own));
        let named = Vec::from_iter(others.filter_map(|own| tokens.name(own)));
        let earlier = arguments
            .iter()
            .take_while(|&&own| own < index && !is_named(own));
        let by_position = earlier.filter(|&&own| tokens.spelling(own) != "..").count();

        let mut slots = Vec::new();
        if let Some(attributes) = cursor.local_attributes(&callee.text) {
            slots.extend(attributes.filter_map(|own| Some((tokens.name(own)?, String::new()))));
        } else if let [op, others @ ..] = &cursor.scope.members(&callee.text)[..] {
            let free = op
                .signature()
                .slots
                .iter()
                .skip(by_position.min(op.signature().operand_count()));
            let is_shared = |name: &str| {
                others
                    .iter()
                    .all(|own| own.signature().slot(name).is_some())
            };
            let free = free.filter(|own| own.arity != Arity::Variadic && is_shared(&own.name));
            slots.extend(free.map(|own| (own.name.clone(), hover::slot(own))));
        }
        // A name that is being retyped has its `=` already.
        let is_typed = tokens.start(index) < cursor.offset && is_named(index);
        for (name, detail) in slots.into_iter().filter(|(name, _)| !named.contains(name)) {
            let name = text::name(&name).into_owned();
            let item = self.add(format!("{name} ="), Kind::FIELD, &detail, "");
            item.insert_text = Some(if is_typed {
                name.clone()
            } else {
                format!("{name} = ")
            });
            item.filter_text = Some(name);
        }
    }

    fn variables(&mut self) {
        let cursor = self.cursor;
        let is_typed = |own: usize| own == self.index && cursor.tokens.start(own) < cursor.offset;
        let others = cursor
            .variables(self.index)
            .into_iter()
            .filter(|&own| !is_typed(own));
        for name in Vec::from_iter(others.map(|own| cursor.text(own..own + 1))) {
            self.add(name.to_owned(), Kind::VARIABLE, "", "");
        }
    }

    fn operators(&mut self) {
        self.items(&["family", "op"]);
        let scope = self.cursor.scope;
        for op in scope
            .registry
            .names()
            .filter_map(|name| scope.operator(&name))
        {
            self.add(op.to_string(), Kind::CONSTRUCTOR, &usage(&op), "");
        }
    }

    fn items(&mut self, keywords: &[&str]) {
        for item in self
            .cursor
            .scope
            .items()
            .filter(|own| keywords.contains(&own.keyword))
        {
            let kind = match item.keyword {
                "let" => Kind::FUNCTION,
                "op" => Kind::CONSTRUCTOR,
                "family" => Kind::ENUM,
                "pattern" => Kind::STRUCT,
                _ => Kind::MODULE,
            };
            let name = &item.file.source.text()[item.name_span.clone()];
            let head = item.text().lines().next().unwrap_or_default();
            self.add(name.to_owned(), kind, head, &item.documentation());
        }
    }

    fn element_types(&mut self) {
        for dtype in DType::ALL {
            self.add(dtype.to_string(), Kind::TYPE_PARAMETER, "", "");
        }
    }

    fn keywords(&mut self, words: &[&str]) {
        for &word in words {
            self.add(word.to_owned(), Kind::KEYWORD, "", "");
        }
    }

    fn add(&mut self, label: String, kind: Kind, detail: &str, about: &str) -> &mut CompletionItem {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        self.items.entry(label.clone()).or_insert(CompletionItem {
            label,
            kind: Some(kind),
            detail: given(detail),
            documentation: given(about).map(Documentation::String),
            ..CompletionItem::default()
        })
    }
}

const GRAPH_WORDS: &[&str] = &["graph", "function", "opset", "target", "weights"];

const GRAPH_FUNCTIONS: &[(&str, &str)] = &[
    ("stored", "stored(\"name\")"),
    ("hex", "hex(\"bytes\")"),
    ("tensor", "tensor(type, elements)"),
];

/// As in `Gemm(A, B, C, alpha, beta, transA, transB)`.
fn usage(op: &Op) -> String {
    let slots = op.signature().slots.iter().map(|slot| slot.name.as_str());
    format!("{op}({})", Vec::from_iter(slots).join(", "))
}
