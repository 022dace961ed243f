//! Checking the lines of one target.

use std::sync::Arc;

use super::{Compiler, layouts};
use crate::error::{Error, ErrorKind, Reason, Result};
use crate::ir::OpName;
use crate::ops::{Op, Registry};
use crate::rules::load::{self, Library};
use crate::rules::target::{Availability, CostLine, Target, WrittenLine};
use crate::syntax::rules::{self as ast, Argument, Form, Mode, Stance, TargetLine, Topic};

/// A target that is being given its own lines.
pub(super) struct Draft<'l> {
    library: &'l Library,
    registry: &'l Registry,
    file: usize,
    pub target: Target,
    inherited_fuses: usize,
    pub warnings: Vec<Error>,
}

impl<'l> Draft<'l> {
    pub fn new(
        (library, registry): (&'l Library, &'l Registry),
        (file, written): (usize, &ast::Target),
        base: &Target,
    ) -> Self {
        let mut target = Target {
            name: written.name.text.clone(),
            ..base.clone()
        };
        // Wherever the line stands, the target's other lines add to its list.
        if (written.lines.iter()).any(|line| matches!(line, TargetLine::Only(_))) {
            target.availability.clear();
            target.others = Availability::Lacks {
                after: target.lacks.count(),
            };
        }
        Self {
            library,
            registry,
            file,
            inherited_fuses: target.fuses.count(),
            target,
            warnings: Vec::new(),
        }
    }

    pub fn add(&mut self, line: &TargetLine) -> Result<()> {
        match line {
            TargetLine::Cost(pattern, ..) | TargetLine::Calls(_, _, ast::Calls { pattern, .. })
                if self.library.is_superseded(self.file, &pattern.span) =>
            {
                Ok(())
            }
            TargetLine::Has(paths) => self.has(paths),
            TargetLine::Only(paths) => self.set(paths, Availability::Has),
            TargetLine::Lacks(stance, items, clauses) => {
                (items.iter()).try_for_each(|item| self.lacks(*stance, item, clauses))
            }
            TargetLine::Calls(stance, topic, ast::Calls { pattern, clauses }) => {
                self.calls(*stance, Some(*topic), pattern, clauses)
            }
            TargetLine::LowersBy(calls, rules) => self.lowers_by(calls, rules),
            TargetLine::Cost(call, cost, clauses) => {
                let line = CostLine {
                    program: Arc::new(self.compiler().cost(call, cost, clauses)?),
                    inherited_fuses: self.inherited_fuses,
                };
                for op in line.program.left.patterns()[0].top_ops() {
                    self.target.costs.entry(op).or_default().push(line.clone());
                }
                Ok(())
            }
            TargetLine::Layout(paths, written) => {
                let source = &self.library.files[self.file].source;
                let compile = |layout| layouts::compile(layout, source);
                let accepted: Arc<[_]> = written.iter().map(compile).collect::<Result<_>>()?;
                let ops = self.operators(paths)?.into_iter();
                (self.target.layouts).extend(ops.map(|op| (op, accepted.clone())));
                Ok(())
            }
        }
    }

    fn has(&mut self, paths: &[ast::Path]) -> Result<()> {
        let is_had = |op: &Op| op.meaning().is_none() && !self.target.lacks(Some(op));
        let is_idle = |path: &&ast::Path| {
            let ops = self.operators(std::slice::from_ref(path));
            ops.is_ok_and(|ops| ops.iter().all(is_had))
        };
        if let [first, ..] = Vec::from_iter(paths.iter().filter(is_idle))[..] {
            let names = paths.iter().filter(is_idle).map(|path| path.op.to_string());
            let (target, names) = (&self.target.name, Vec::from_iter(names).join(", "));
            let message = format!("the target `{target}` has {names} without this line");
            let warning = self.library.files[self.file]
                .source
                .error(&first.span, message);
            let help = "`has` takes no operator away; `only` lists all that a target runs";
            self.warnings.push(
                warning
                    .with_help(help)
                    .of_kind(ErrorKind::Rules)
                    .for_reason(Reason::Warning),
            );
        }
        self.set(paths, Availability::Has)
    }

    fn lacks(&mut self, stance: Stance, item: &ast::Expr, clauses: &[ast::Clause]) -> Result<()> {
        let span = item.span.clone();
        let path = match &*item.form {
            Form::Name(path) => path.clone(),
            // It is a name in backticks, or else a misspelled one.
            Form::Variable(name) => ast::Path {
                op: OpName::new("", name),
                span,
            },
            Form::Operator(path, arguments)
                if matches!(arguments[..], [Argument::Rest(None, _)])
                    && self.library.pattern(self.file, &path.op).is_none() =>
            {
                path.clone()
            }
            _ => return self.calls(stance, None, item, clauses),
        };
        if clauses.is_empty() {
            let after = self.target.lacks.count();
            let paths = std::slice::from_ref(&path);
            match stance {
                Stance::States => return self.set(paths, Availability::Lacks { after }),
                Stance::Withdraws => self.set(paths, Availability::Has)?,
            }
        }
        let any_call = Form::Operator(path, vec![Argument::Rest(None, item.span.clone())]);
        let source = &self.library.files[self.file].source;
        let pattern = ast::Expr::new(source, item.span.clone(), any_call)?;
        self.calls(stance, None, &pattern, clauses)
    }

    fn lowers_by(&mut self, calls: &ast::Calls, rules: &[ast::Name]) -> Result<()> {
        let file = &self.library.files[self.file];
        let known = || {
            let entries = self.library.entries().map(|(_, entry)| entry);
            entries
                .filter(|entry| matches!(entry.kind, load::Kind::Rule { mode, .. } if mode == Mode::Lowering))
                .map(|entry| &*entry.name)
        };
        // A built-in target is there even if `--rules` leaves its rules out.
        let is_unknown =
            |rule: &&ast::Name| file.built_in.is_none() && !known().any(|name| name == rule.text);
        if let Some(ast::Name { text, span }) = rules.iter().find(is_unknown) {
            let message = format!("no lowering rule is named `{text}`");
            return Err(file.source.error(span, message).suggesting(text, known()));
        }
        let number = self.target.lowers.count();
        let topic = Some(Topic::Lowers);
        self.calls(Stance::States, topic, &calls.pattern, &calls.clauses)?;
        let names = rules.iter().map(|rule| rule.text.clone()).collect();
        self.target.lowers_by.insert(number, names);
        Ok(())
    }

    /// A line about calls. One without a topic is a `lacks`.
    fn calls(
        &mut self,
        stance: Stance,
        topic: Option<Topic>,
        pattern: &ast::Expr,
        clauses: &[ast::Clause],
    ) -> Result<()> {
        let may_be_any = stance == Stance::Withdraws || topic != Some(Topic::Fuses);
        let line = self.compiler().group(pattern, clauses, may_be_any)?;
        let file = &self.library.files[self.file];
        let written = WrittenLine {
            source: file.source.clone(),
            inside: pattern.span.start,
        };
        let lines = match topic {
            Some(Topic::Avoids) => &mut self.target.avoids,
            Some(Topic::Fuses) => &mut self.target.fuses,
            Some(Topic::Keeps) => &mut self.target.keeps,
            Some(Topic::Lowers) => &mut self.target.lowers,
            None => &mut self.target.lacks,
        };
        // The file of one engine states facts about it, which hold as firmly as a user's lines.
        lines.push(stance, line, written, file.built_in == Some("targets"));
        Ok(())
    }

    fn set(&mut self, paths: &[ast::Path], availability: Availability) -> Result<()> {
        let ops = self.operators(paths)?.into_iter();
        (self.target.availability).extend(ops.map(|op| (op, availability)));
        Ok(())
    }

    fn operators(&self, paths: &[ast::Path]) -> Result<Vec<Op>> {
        let members = |path| self.library.operators(self.registry, self.file, path);
        Ok((paths.iter().map(members).collect::<Result<Vec<_>>>()?).concat())
    }

    fn compiler(&self) -> Compiler<'l> {
        Compiler::new(self.library, self.registry, self.file)
    }
}
