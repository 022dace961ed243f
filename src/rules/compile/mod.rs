//! Checking the syntax tree of one rule, cost line or operator body, and making a program of it.

mod calls;
mod chains;
mod clauses;
mod declarations;
mod expressions;
mod layouts;
mod lines;
mod named;
mod patterns;
mod rules;
mod shapes;
mod targets;

use std::cell::Cell;

use self::clauses::Setting;
pub use self::declarations::declare_all;
pub use self::rules::rules;
pub use self::targets::Targets;
use super::program::{Clause, Item, Left, Pattern, Pick, Program, Sort, Var, Variable};
use crate::error::{Error, Result, Source, Span, counted};
use crate::ops::Registry;
use crate::rules::load::Library;
use crate::syntax::lexer::DEEPEST_NESTING;
use crate::syntax::rules as ast;

/// The most parts that one rule may have once its named patterns and functions are written out.
const MOST_PARTS: usize = 2000;

pub struct Compiler<'a> {
    library: &'a Library,
    registry: &'a Registry,
    variables: Vec<Variable>,
    scope: Scope<'a>,
    /// The variables that hold each family's member.
    families: Vec<(String, Var)>,
    /// The collected variables mentioned since the innermost `...` or clause began.
    mentioned: Option<Vec<Var>>,
    /// The unnamed variables that may differ between the members of the innermost `...`.
    locals: Vec<Var>,
    /// Each computed extent that is not yet compared, and the variable that holds what was found.
    computed: Vec<(&'a ast::Expr, Var)>,
    /// Whether the shape patterns in the expression at hand have become clauses.
    has_checked_types: bool,
    pub is_approx: bool,
    names_declared: Cell<bool>,
    bound_by_left: usize,
    parts: usize,
    depth: usize,
    deepest: usize,
}

/// The names in force: those of the rule, or of a named pattern or function inside it.
#[derive(Default)]
struct Scope<'a> {
    file: usize,
    names: Vec<(&'a str, Var)>,
    /// A named pattern's parameters, each with its argument and the variable that holds its value.
    arguments: Vec<(&'a str, &'a ast::Expr, Var)>,
    outer: Option<Box<Scope<'a>>>,
    /// Inside a definition from another file, the place in the rule that uses it.
    site: Option<Span>,
}

impl<'a> Compiler<'a> {
    pub fn new(library: &'a Library, registry: &'a Registry, file: usize) -> Self {
        Self {
            library,
            registry,
            variables: Vec::new(),
            scope: Scope {
                file,
                ..Scope::default()
            },
            families: Vec::new(),
            mentioned: None,
            locals: Vec::new(),
            computed: Vec::new(),
            has_checked_types: false,
            is_approx: false,
            names_declared: Cell::new(false),
            bound_by_left: 0,
            parts: 0,
            depth: 0,
            deepest: 0,
        }
    }

    /// One direction of a rule. In the reverse one, a `let` of a bound variable checks it.
    pub fn rule(
        mut self,
        left: &'a [ast::Expr],
        right: &'a [ast::Expr],
        clauses: &'a [ast::Clause],
        is_reverse: bool,
    ) -> Result<Program> {
        let (left, roots) = self.left(left, right)?;
        self.bound_by_left = self.variables.len();
        let setting = Setting {
            is_reverse,
            has_siblings: matches!(left, Left::Siblings(..)),
        };
        // A shape pattern on the right side is a condition. Clauses may use what it binds.
        let is_bound = |expr: &ast::Expr| matches!(&*expr.form, ast::Form::Variable(name) if self.find(name).is_some());
        let (early, late): (Vec<_>, Vec<_>) =
            (shapes::typed_in(right).into_iter()).partition(|(value, _)| is_bound(value));
        let mut compiled = self.type_clauses(early)?;
        compiled.extend(self.clauses(clauses, setting)?);
        self.has_checked_types = true;
        compiled.extend(self.type_clauses(late)?);
        if !setting.has_siblings {
            clauses::ask_worth_first(&mut compiled, self.bound_by_left);
        }
        let right = self.right(right, roots)?;
        Ok(self.finish(left, compiled, right))
    }

    pub fn cost(
        mut self,
        call: &'a ast::Expr,
        cost: &'a ast::Expr,
        clauses: &'a [ast::Clause],
    ) -> Result<Program> {
        let left = Left::Roots(vec![self.root(call)?]);
        let clauses = self.clauses(clauses, Setting::default())?;
        let (expr, sort) = self.expression(cost)?;
        if sort == Sort::List {
            return Err(self.error(&cost.span, "a cost is a number, not a list"));
        }
        Ok(self.finish(left, clauses, vec![Item::One(expr)]))
    }

    /// The calls that a line of a target is about. With `may_be_any`, its root may be `_`.
    pub fn group(
        mut self,
        pattern: &'a ast::Expr,
        clauses: &'a [ast::Clause],
        may_be_any: bool,
    ) -> Result<Program> {
        self.is_approx = true;
        let root = self.whole_pattern(pattern, patterns::Place::OPERAND)?;
        if root.top_calls().is_none() && !(may_be_any && root.is_wildcard()) {
            return Err(self.not_an_operator(pattern));
        }
        let clauses = self.clauses(clauses, Setting::default())?;
        Ok(self.finish(Left::Roots(vec![root]), clauses, Vec::new()))
    }

    /// A declared operator's body, or any other expressions over its parameters.
    pub fn body(
        &mut self,
        body: impl IntoIterator<Item = &'a ast::Expr>,
        clauses: &'a [ast::Clause],
    ) -> Result<Program> {
        let clauses = self.clauses(clauses, Setting::default())?;
        let right = body
            .into_iter()
            .map(|expr| Ok(Item::One(self.expression(expr)?.0)))
            .collect::<Result<_>>()?;
        Ok(self.finish(Left::Parameters, clauses, right))
    }

    fn finish(&mut self, left: Left, mut clauses: Vec<Clause>, right: Vec<Item>) -> Program {
        for (clause, stage) in clauses.iter_mut().zip(1..) {
            clause.stage = stage;
        }
        Program {
            depth: left.patterns().first().map_or(0, Pattern::depth),
            left,
            clauses,
            right,
            variables: std::mem::take(&mut self.variables),
            bound_by_left: self.bound_by_left,
            names_declared: self.names_declared.get(),
        }
    }

    /// The size of what has been compiled.
    pub fn parts_and_depth(&self) -> (usize, usize) {
        (self.parts, self.deepest)
    }

    /// Binds a new name, which must not be in use.
    pub fn declare(&mut self, name: &'a ast::Name, sort: Sort) -> Result<&mut Variable> {
        if self.find(&name.text).is_some() {
            return Err(self.error(&name.span, format!("`{}` is already bound", name.text)));
        }
        let var = self.introduce(&name.text, sort);
        Ok(&mut self.variables[var.0])
    }

    /// The left side, and the number of its roots if that is fixed.
    fn left(
        &mut self,
        left: &'a [ast::Expr],
        right: &[ast::Expr],
    ) -> Result<(Left, Option<usize>)> {
        if let [only] = left
            && let ast::Form::Spread(inner) = &*only.form
        {
            let (mut pattern, collected) = self.repeated(|compiler| compiler.root(inner))?;
            if collected.is_empty() {
                return Ok((self.all_results(pattern)?, None));
            }
            self.check_shared(&mut pattern, &|var| !collected.contains(&var))?;
            return Ok((Left::Siblings(pattern, collected), None));
        }
        let mut patterns = Vec::new();
        for expr in left {
            let bound = self.variables.len();
            let mut pattern = self.root(expr)?;
            if !patterns.is_empty() {
                self.check_shared(&mut pattern, &|var| var.0 < bound)?;
            }
            patterns.push(pattern);
        }
        let has_results = |pattern: &Pattern| {
            let calls = pattern.top_calls().unwrap_or_default();
            calls.iter().all(|call| call.pick == Pick::Only)
                && pattern
                    .top_ops()
                    .iter()
                    .all(|op| op.signature().results.contains(&right.len()))
        };
        match patterns.pop_if(|only| left.len() == 1 && right.len() > 1 && has_results(only)) {
            Some(only) => Ok((self.all_results(only)?, None)),
            None => Ok((Left::Roots(patterns), Some(left.len()))),
        }
    }

    fn root(&mut self, expr: &'a ast::Expr) -> Result<Pattern> {
        let pattern = self.whole_pattern(expr, patterns::Place::OPERAND)?;
        match pattern.top_calls() {
            Some(_) => Ok(pattern),
            None => Err(self.not_an_operator(expr)),
        }
    }

    fn not_an_operator(&self, root: &ast::Expr) -> Error {
        self.error(&root.span, "the root of a pattern must be an operator")
    }

    fn all_results(&self, mut pattern: Pattern) -> Result<Left> {
        let Some(call) = pattern.call_mut() else {
            return Err(self.error(&pattern.span, "only an operator has several results"));
        };
        call.pick = Pick::All;
        Ok(Left::Results(pattern))
    }

    fn check_shared(&self, pattern: &mut Pattern, is_shared: &dyn Fn(Var) -> bool) -> Result<()> {
        let mut found = Vec::new();
        pattern.variables(0, &mut found);
        if found
            .iter()
            .any(|&(var, _)| is_shared(var) && !self.variables[var.0].is_attribute)
        {
            return Ok(());
        }
        Err(self.error(
            &pattern.span,
            "the roots of a rule must share an operand's variable",
        ))
    }

    fn right(&mut self, right: &'a [ast::Expr], roots: Option<usize>) -> Result<Vec<Item>> {
        let mut items = right
            .iter()
            .map(|expr| self.item(expr))
            .collect::<Result<Vec<_>>>()?;
        let mut given = items.len()..=items.len();
        if items
            .iter()
            .any(|item| matches!(item, Item::Spliced(_) | Item::Mapped(..)))
        {
            given = 1..=usize::MAX;
        }
        if let [Item::One(expr) | Item::Spliced(expr)] = &mut items[..]
            && let super::program::Form::Call(call) = &mut expr.form
            && matches!(call.pick, Pick::Only | Pick::All)
        {
            call.pick = Pick::Roots;
            given = 1..=call
                .members
                .iter()
                .map(|member| *member.op.signature().results.end())
                .min()
                .unwrap_or(1);
            items = items
                .into_iter()
                .map(
                    |(Item::One(expr)
                     | Item::Spliced(expr)
                     | Item::Optional(expr)
                     | Item::Mapped(expr, _))| Item::One(expr),
                )
                .collect();
        }
        match roots.filter(|roots| !given.contains(roots)) {
            Some(roots) => {
                let span = right[0].span.start..right[right.len() - 1].span.end;
                let message = format!(
                    "the left side has {}, but this gives {}",
                    counted(roots, "root"),
                    counted(*given.end(), "result")
                );
                Err(self.error(&span, message))
            }
            None => Ok(items),
        }
    }

    /// Compiles something that may mention `xs[]`, and gives the variables so mentioned.
    fn collecting<T>(
        &mut self,
        compile: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Vec<Var>)> {
        let outer = self.mentioned.replace(Vec::new());
        let compiled = compile(self)?;
        Ok((
            compiled,
            std::mem::replace(&mut self.mentioned, outer).unwrap_or_default(),
        ))
    }

    /// Compiles the pattern before a `...`, and gives the variables that differ between its members.
    fn repeated(
        &mut self,
        compile: impl FnOnce(&mut Self) -> Result<Pattern>,
    ) -> Result<(Pattern, Vec<Var>)> {
        let outer = self.locals.len();
        let (pattern, mut collected) = self.collecting(compile)?;
        if !collected.is_empty() {
            for var in self.locals.split_off(outer) {
                collected.extend(Some(var).filter(|var| !collected.contains(var)));
            }
        }
        for var in &collected {
            self.variables[var.0].is_collected = true;
        }
        Ok((pattern, collected))
    }

    fn mention(&mut self, var: Var, name: &str, span: &Span) -> Result<()> {
        let Some(mentioned) = &mut self.mentioned else {
            let error = self.error(
                span,
                format!("`{name}[]` stands for each member, so it needs a `...` around it"),
            );
            return Err(error.with_help(format!("write `{name}...`, or `Op({name}[])...`")));
        };
        if !mentioned.contains(&var) {
            mentioned.push(var);
        }
        Ok(())
    }

    /// Compiles the inside of a named pattern or function, defined in `file` and used at `span`.
    fn inside<T>(
        &mut self,
        file: usize,
        span: &Span,
        compile: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let site = self
            .scope
            .site
            .clone()
            .or_else(|| (file != self.scope.file).then(|| span.clone()));
        let outer = std::mem::replace(
            &mut self.scope,
            Scope {
                file,
                site,
                ..Scope::default()
            },
        );
        self.scope.outer = Some(Box::new(outer));
        let compiled = compile(self);
        self.scope = self
            .scope
            .outer
            .take()
            .map(|outer| *outer)
            .unwrap_or_default();
        compiled
    }

    /// Compiles one part, unless the rule has grown too deep or too large.
    fn part<T>(&mut self, span: &Span, compile: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.grow(span, (1, 1))?;
        self.depth += 1;
        let compiled = compile(self);
        self.depth -= 1;
        compiled
    }

    /// Counts parts that nest to `depth` below the current one.
    fn grow(&mut self, span: &Span, (parts, depth): (usize, usize)) -> Result<()> {
        self.parts += parts;
        self.deepest = self.deepest.max(self.depth + depth);
        if self.deepest > DEEPEST_NESTING {
            let message = format!(
                "a definition uses itself, or definitions nest more than {DEEPEST_NESTING} deep"
            );
            return Err(self.error(span, message));
        }
        if self.parts > MOST_PARTS {
            return Err(self.error(span, format!("a rule may have at most {MOST_PARTS} parts")));
        }
        Ok(())
    }

    fn find(&self, name: &str) -> Option<Var> {
        self.scope
            .names
            .iter()
            .rfind(|(own, _)| *own == name)
            .map(|&(_, var)| var)
    }

    fn introduce(&mut self, name: &'a str, sort: Sort) -> Var {
        let var = self.hidden(sort);
        if self.scope.outer.is_none() {
            self.variables[var.0].name = name.to_owned();
        }
        self.scope.names.push((name, var));
        var
    }

    fn hidden(&mut self, sort: Sort) -> Var {
        self.variables.push(Variable {
            name: String::new(),
            sort,
            is_attribute: false,
            is_collected: false,
            passes_absence: false,
        });
        Var(self.variables.len() - 1)
    }

    /// Where in the rule's own file an explanation should point.
    fn span(&self, span: &Span) -> Span {
        self.scope.site.as_ref().unwrap_or(span).clone()
    }

    fn source(&self) -> &Source {
        &self.library.files[self.scope.file].source
    }

    fn error(&self, span: &Span, message: impl Into<String>) -> Error {
        self.source().error(span, message)
    }
}
