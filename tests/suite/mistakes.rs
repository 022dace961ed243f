//! Rule files with several mistakes.

use tensor_rewrite::RuleSet;

use crate::command::Folder;

/// Loads a text in which `// ! words` marks each line that must have a mistake with these words.
#[track_caller]
fn assert_mistakes(text: &str) {
    let marked = text.lines().zip(1..);
    let marked = marked.filter_map(|(line, number)| Some((number, line.split_once("// ! ")?.1)));
    let error = RuleSet::builder()
        .text("my.rules", text)
        .build()
        .unwrap_err();
    let found = Vec::from_iter(error.mistakes());
    assert_eq!(found.len(), marked.clone().count(), "{error}");
    for (mistake, (line, words)) in found.iter().zip(marked) {
        assert_eq!(mistake.position().unwrap().line, line, "{error}");
        assert!(
            mistake.message().contains(words),
            "no {words:?} in\n{mistake}"
        );
    }
    assert_eq!(error.message(), found[0].message());
    assert_eq!(error.position(), found[0].position());
    let each = Vec::from_iter(found.iter().map(ToString::to_string));
    assert_eq!(error.to_string(), each.join("\n\n"));
}

#[test]
fn every_kind_of_item_is_reported_in_the_order_of_the_file() {
    assert_mistakes(
        "rule a: Rleu(x) => x;                    // ! unknown operator `Rleu`
         target t { has Ngg; }                    // ! unknown operator `Ngg`
         rule fine: Neg(Neg(x)) => x;
         op acme.A(x, k: itn) = x;                // ! not a kind of attribute
         rule b: Relu(x) => ;                     // ! unexpected `;`
         family F = Relu | Tahn;                  // ! unknown operator `Tahn`
         rule fine: Abs(Abs(x)) => Abs(x);        // ! already has a rule
         pattern P(x, y) = Neg(x);                // ! does not bind `y`
         op Plain(x) = x;                         // ! needs a domain
         let f(x) = rnak(x);                      // ! unknown function `rnak`
         target u extends nothing { }             // ! unknown target",
    );
}

#[test]
fn parsing_goes_on_at_the_next_item() {
    assert_mistakes(
        "rule a: Neg(Neg(x)) => x
         rule b: Relu(Relu(x)) => x;              // ! unexpected `rule`
         rule open: Relu(Relu(x => x;             // ! unexpected `=>`
         approx(2e-3)
         rule c: Neg(x) => y;                     // ! `y` is not bound
         # a comment of another language          // ! unexpected character
         rule d: Neg(x);                          // ! unexpected `;`
             => x
             where rank(x) == 1;
         rul e: Neg(x) => x;                      // ! unexpected `rul`
         rule f: Neg(op) =>                       // ! unexpected `op`
             op where rank(x) == 1,
             let k = 2;
         rule g: Cast(x, to = \"f32) => x;        // ! never closed
         rule é: Neg(x) => →;                     // ! unexpected character
         rule h: Neg(x) =>                        // ! unexpected end of file",
    );
}

#[test]
fn each_line_of_a_target_counts() {
    assert_mistakes(
        "pattern P(x, y) = Neg(x);                // ! does not bind `y`
         target t {
             has Ngg;                             // ! unknown operator `Ngg`
             cost Relu(x) = ;                     // ! unexpected `;`
             lacks Elu
             not fuses Relu(_);                   // ! unexpected `not`
             fuse Relu(Neg(_));                   // ! unexpected `fuse`
             avoids P(a, b) where rank(b) == 1;
             cost Neg(x) = size(y);               // ! `y` is not bound
             keeps Relu(x)
         }                                        // ! unexpected `}`
         target u extends t { lacks Rleu; }       // ! unknown operator `Rleu`
         target v {
             lacks Elu;
         rule a: Neg(x) => x;                     // ! unexpected `rule`",
    );
}

#[test]
fn what_uses_a_faulty_item_is_not_blamed_for_it() {
    assert_mistakes(
        "rule early: Unparsed(x) => acme.Wrong(x);
         pattern Unparsed(x) = Neg(x;             // ! unexpected `;`
         pattern Wrong(x) = Ngg(x);               // ! unknown operator `Ngg`
         pattern Partial(x, y) = Neg(x);          // ! does not bind `y`
         pattern Outer(x) = Abs(Unparsed(x));
         patern Misspelled(x) = Neg(x);           // ! unexpected `patern`
         family Odd = Relu | ;                    // ! unexpected `;`
         let half(x) = x / ;                      // ! unexpected `;`
         let less(a) = a - b;                     // ! `b` is not bound
         op acme.Wrong(x) = Rleu(x);              // ! unknown operator `Rleu`
         op acme.Outer(x, ..rest) = acme.Wrong(x, ..rest);
         op acme.Into(x) = acme.Ping(x);
         op acme.Ping(x) = acme.Pong(x);          // ! in terms of itself
         op acme.Pong(x) = acme.Ping(x);
         target broken extends { }                // ! unexpected `{`
         target child extends broken { has acme.Outer; lacks Odd; }
         target leaf extends ping { }
         target ping extends pong { }             // ! form a circle
         target pong extends ping { }
         rule a: Wrong(x) => x;
         rule b: Partial(x, y) => y;
         rule c: Outer(x) <=> Abs(x);
         rule d: Misspelled(x) => x;
         rule e: Odd(x) => x;
         rule f: Neg(x) => x where half(2) == 1;
         rule h: Neg(x) => x where less(2, 1) == 1;
         rule g: Neg(x) <=> acme.Outer(x);
         rule own: Tahn(Wrong(x)) => x;           // ! unknown operator `Tahn`
         rule unended: Partial(x, y) => ;         // ! unexpected `;`",
    );
}

#[test]
fn a_failed_use_excuses_unknown_names_and_nothing_else() {
    for line in [
        "use std.familys; // ! no built-in file",
        "use \"gone.rules\"; // ! cannot read",
    ] {
        assert_mistakes(&format!(
            "{line}
             rule a: Unary(x) => x where is_scalar(x);
             rule b: Neg(x) => y;                 // ! `y` is not bound"
        ));
    }
}

#[test]
fn definitions_that_blame_each_other_are_still_refused() {
    let text = "let f(x) = acme.A(x); op acme.A(x) = f(x);";
    let error = RuleSet::builder()
        .text("my.rules", text)
        .build()
        .unwrap_err();
    assert_eq!(error.message(), "unknown operator `acme.A`");
}

#[test]
fn the_command_reports_all_files() {
    let folder = Folder::new();
    folder
        .write(
            "pack/a.rules",
            "use \"../shared.rules\";\nrule a: P(x) => x;\nrule b: Ngg(x) => x;",
        )
        .write("pack/b.rules", "rule c: Neg(x) =>;")
        .write("shared.rules", "pattern P(x) = Rleu(x);");
    let refusal = folder
        .refusal(&["check", "pack", "gone.rules"])
        .replace('\\', "/");
    let places = refusal.lines().filter_map(|line| line.split_once("┌─ "));
    assert_eq!(
        Vec::from_iter(places.map(|(_, place)| place)),
        [
            "pack/a.rules:3:9",
            "pack/../shared.rules:1:16",
            "pack/b.rules:1:18"
        ]
    );
    assert!(
        refusal.starts_with("error: cannot read gone.rules"),
        "{refusal}"
    );
}
