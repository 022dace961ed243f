//! Loading rules.

use std::ptr;

use tensor_rewrite::RuleSet;

use crate::arguments::{list, required};
use crate::error::{Failure, guard, trw_code, trw_error};
use crate::owned::{Storage, free, handle};
use crate::string::trw_string;

/// Compiled rules, with the operators and targets that they declare. Load them once for all graphs.
pub struct trw_rules {
    pub(crate) rules: RuleSet,
    warnings: *const trw_error,
    _storage: Storage,
}

/// Where some rules come from.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct trw_source_kind(i32);

impl trw_source_kind {
    /// Every built-in rule.
    pub const STANDARD: Self = trw_source_kind(1);
    /// `name` is a rule file, a folder of them, or a built-in file such as `std.pooling`.
    pub const PATH: Self = trw_source_kind(2);
    /// `text` has the rules, and `name` stands for its path in messages and for `use`.
    pub const TEXT: Self = trw_source_kind(3);
}

/// Some rules to load.
#[repr(C)]
pub struct trw_source {
    kind: trw_source_kind,
    name: trw_string,
    text: trw_string,
}

/// Reads, checks and compiles rules. The built-in operators and targets are always among them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_rules_load(
    sources: *const trw_source,
    source_count: usize,
    rules: Option<&mut *mut trw_rules>,
) -> *mut trw_error {
    guard(|| {
        let result = required(rules, "rules")?;
        let mut builder = RuleSet::builder();
        // SAFETY: the header's contract for a list.
        for source in unsafe { list(sources, source_count, "sources") }? {
            builder = match source.kind {
                trw_source_kind::STANDARD => builder.standard(),
                trw_source_kind::PATH => builder.path(source.name.path("name")?),
                trw_source_kind::TEXT => {
                    builder.text(source.name.text("name")?, source.text.text("text")?)
                }
                trw_source_kind(kind) => {
                    return Err(Failure::argument(format!("{kind} is not a kind of source")));
                }
            };
        }
        let (rules, mut storage) = (builder.build()?, Storage::default());
        let warnings = trw_error::of_all(trw_code::RULES, rules.warnings(), &mut storage);
        *result = handle(trw_rules {
            rules,
            warnings: warnings.map_or(ptr::null(), |all| storage.one(all)),
            _storage: storage,
        });
        Ok(())
    })
}

/// What the files say that is allowed, and yet cannot be what was meant. Each warning is one of the
/// `mistakes`. It is NULL if there are none.
#[unsafe(no_mangle)]
pub extern "C" fn trw_rules_warnings(
    rules: Option<&trw_rules>,
    warnings: Option<&mut *const trw_error>,
) -> *mut trw_error {
    guard(|| {
        *required(warnings, "warnings")? = required(rules, "rules")?.warnings;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn trw_rules_free(rules: Option<Box<trw_rules>>) {
    free(rules);
}
