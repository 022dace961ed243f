//! Rules once they are checked: names are resolved, and patterns are told from expressions.

use std::ops::Range;
use std::sync::Arc;

use super::run::Function;
use crate::error::Span;
use crate::ir::DType;
use crate::ops::Op;
use crate::syntax::rules::Binary;

/// The position of a variable in a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Var(pub usize);

/// One direction of a rule, a cost line, or the body of a declared operator.
#[derive(Debug)]
pub struct Program {
    pub left: Left,
    pub clauses: Vec<Clause>,
    pub right: Vec<Item>,
    pub variables: Vec<Variable>,
    /// How many of the variables, all at the start, belong to the left side.
    pub bound_by_left: usize,
    /// Whether either side or a clause names a declared operator.
    pub names_declared: bool,
    /// How deep the operators of its first root nest.
    pub depth: usize,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub sort: Sort,
    /// Whether it was bound in an attribute's slot, and so stands for a value and not a tensor.
    pub is_attribute: bool,
    /// Whether it collects one part of each operand or sibling.
    pub is_collected: bool,
    /// Whether its absence is passed on without a `?`.
    pub passes_absence: bool,
}

/// What the loader knows of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Any,
    Number,
    List,
    /// What `..name` captures.
    Slots,
}

#[derive(Debug)]
pub enum Left {
    /// The first root, then those that share a variable with an earlier one.
    Roots(Vec<Pattern>),
    /// Each result of one call is a root.
    Results(Pattern),
    /// Any number of roots that agree on the variables which they do not collect.
    Siblings(Pattern, Vec<Var>),
    /// The slots of a declared operator, which bind the first variables in order.
    Parameters,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub shape: Shape,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Any,
    Var(Var),
    Bind(Var, Box<Pattern>),
    /// The pattern, or else an absent slot, which leaves these variables absent.
    Optional(Box<Pattern>, Vec<Var>),
    Either(Box<Pattern>, Box<Pattern>),
    /// The pattern, at a value of this type.
    Typed(Box<Pattern>, Box<TypePattern>),
    /// The pattern, and then these clauses.
    Guarded(Box<Pattern>, Vec<Clause>),
    Equals(Expr),
    /// Within a relative 1e-4.
    Near(Expr),
    List(Vec<Element>),
    Call(Call<Element>),
}

#[derive(Clone, Debug)]
pub struct TypePattern {
    pub dtype: Option<Pattern>,
    /// A pattern for the list of extents, unless any shape will do.
    pub extents: Option<Pattern>,
}

/// An argument or list element of a pattern.
#[derive(Clone, Debug)]
pub enum Element {
    One(Pattern),
    /// `F(xs[])...`, with the variables that it collects.
    Each(Pattern, Vec<Var>),
    /// `Op(..)...`: every result of the call, in order.
    Results(Pattern),
}

#[derive(Clone, Debug)]
pub struct Call<A> {
    /// The operator, or each member of a family.
    pub members: Vec<Member>,
    /// Holds the member, which is the same throughout a rule.
    pub family: Option<Var>,
    pub arguments: Vec<A>,
    pub rest: Rest,
    pub pick: Pick,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub op: Op,
    /// That of `op`, at hand for a search through a large family.
    pub key: u64,
    /// The slots that are mentioned, as written, each with its arguments.
    pub slots: Vec<(usize, Range<usize>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Defaults,
    Ignored,
    Captured(Var),
}

/// Which results of a call are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// The first, with the others unused.
    Only,
    Nth(usize),
    All,
    /// One for each root.
    Roots,
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub kind: ClauseKind,
    pub value: Expr,
    /// The collected variables whose members it mentions.
    pub over: Vec<Var>,
    /// Its position among the clauses of the program, from 1. It is 0 inside a pattern.
    pub stage: usize,
}

#[derive(Clone, Debug)]
pub enum ClauseKind {
    Holds,
    /// A condition of profit, on which the truth of a rule does not depend.
    Worth,
    Let(Var),
    Matches(Pattern),
    Some(Var),
    OrderBy,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub form: Form,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Form {
    Literal(Literal),
    Var(Var),
    /// The current member of a collected variable.
    Member(Var),
    List(Vec<Item>),
    Comprehension {
        item: Box<Expr>,
        var: Var,
        list: Box<Expr>,
        filter: Option<Box<Expr>>,
    },
    Function(Function, Vec<Expr>),
    /// A function of a rule file, with its arguments.
    Inlined(Vec<(Var, Expr)>, Box<Expr>),
    Call(Call<Item>),
    Index(Box<Expr>, Box<Expr>),
    Slice(Box<Expr>, Option<Box<Expr>>, Option<Box<Expr>>),
    Not(Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    Choice {
        then: Box<Expr>,
        condition: Box<Expr>,
        otherwise: Box<Expr>,
    },
}

#[derive(Clone, Debug)]
pub enum Literal {
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(Arc<str>),
    ElementType(DType),
}

/// An argument or list element of an expression.
#[derive(Clone, Debug)]
pub enum Item {
    One(Expr),
    /// `e?`: an argument that may be absent.
    Optional(Expr),
    /// `e...`, where `e` is a list.
    Spliced(Expr),
    /// `F(xs[])...`, with the variables that it maps over.
    Mapped(Expr, Vec<Var>),
}

impl Program {
    /// The operator at the top of the right side, if it is always the same.
    pub fn made(&self) -> Option<&Op> {
        match &self.right.first()?.expr().written_out().form {
            Form::Call(call) if call.family.is_none() => Some(&call.members.first()?.op),
            _ => None,
        }
    }

    /// Whether the right side is a call with nothing but captured slots.
    pub fn only_omits(&self) -> bool {
        let is_bare = |call: &Call<Item>| call.arguments.is_empty();
        matches!(&self.right[..], [item] if matches!(&item.expr().form, Form::Call(call) if is_bare(call)))
    }

    /// The patterns of the left side, and all those inside them.
    pub fn all_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.left.patterns().iter().flat_map(Pattern::all_parts)
    }

    /// The clauses of each pattern that has any, and then its own.
    pub fn clause_lists(&self) -> impl Iterator<Item = &[Clause]> {
        let guards = self
            .all_patterns()
            .filter_map(|pattern| match &pattern.shape {
                Shape::Guarded(_, clauses) => Some(&clauses[..]),
                _ => None,
            });
        guards.chain([&self.clauses[..]])
    }

    /// The most operators that one call of its left side may be.
    pub fn largest_family(&self) -> usize {
        let sizes = self.all_patterns().map(|part| match &part.shape {
            Shape::Call(call) => call.members.len(),
            _ => 1,
        });
        sizes.max().unwrap_or(1)
    }

    /// The pattern that `var @` names, which may come later than a use of the variable.
    pub fn named_by(&self, var: Var) -> Option<&Pattern> {
        self.all_patterns()
            .find_map(|pattern| match &pattern.shape {
                Shape::Bind(own, inner) if *own == var => Some(&**inner),
                _ => None,
            })
    }

    /// The variables that hold one value for each sibling.
    pub fn per_sibling(&self) -> impl Iterator<Item = Var> {
        let collected = match &self.left {
            Left::Siblings(_, collected) => &collected[..],
            _ => &[],
        };
        let named = (self.bound_by_left..self.variables.len()).map(Var);
        let named = named.filter(|var| self.variables[var.0].is_collected);
        collected.iter().copied().chain(named)
    }

    /// The operators that its right side spells out. Its clauses are left aside, and so are its
    /// functions, which mostly make weights, unless one is a call in the place of the data.
    pub fn spelled(&self) -> Vec<Op> {
        let roots = self.right.iter().map(|item| item.expr().written_out());
        let (mut pending, mut ops) = (Vec::from_iter(roots), Vec::new());
        while let Some(expr) = pending.pop() {
            if let Form::Call(call) = &expr.form {
                ops.extend(call.members.iter().map(|member| member.op.clone()));
                let mut arguments = call.arguments.iter().map(Item::expr);
                pending.extend(arguments.next().map(Expr::written_out));
                pending.extend(arguments);
            }
        }
        ops
    }

    /// Whether the top of its right side is an operator that its left side cannot hold, and that
    /// does more than give elements another shape.
    pub fn introduces_operator(&self) -> bool {
        let mut parts = self.all_patterns();
        self.made().is_some_and(|made| {
            let holds = |part: &Pattern| matches!(&part.shape, Shape::Call(call) if call.member(made).is_some());
            !made.is_view() && !parts.any(holds)
        })
    }
}

impl<A> Call<A> {
    pub fn member(&self, op: &Op) -> Option<&Member> {
        let key = op.key();
        (self.members.iter()).find(|member| member.key == key && member.op == *op)
    }
}

impl Expr {
    /// The body of the function that it calls, or itself.
    fn written_out(&self) -> &Self {
        match &self.form {
            Form::Inlined(_, body) => body.written_out(),
            _ => self,
        }
    }

    /// The expressions directly inside this one.
    pub fn parts(&self) -> Vec<&Self> {
        match &self.form {
            Form::Literal(_) | Form::Var(_) | Form::Member(_) => Vec::new(),
            Form::List(items) => items.iter().map(Item::expr).collect(),
            Form::Call(call) => call.arguments.iter().map(Item::expr).collect(),
            Form::Function(_, arguments) => arguments.iter().collect(),
            Form::Inlined(arguments, body) => {
                let given = arguments.iter().map(|(_, given)| given);
                given.chain([&**body]).collect()
            }
            Form::Comprehension {
                item, list, filter, ..
            } => [&**item, list]
                .into_iter()
                .chain(filter.as_deref())
                .collect(),
            Form::Slice(list, from, to) => {
                let bounds = [from, to].into_iter().filter_map(Option::as_deref);
                bounds.chain([&**list]).collect()
            }
            Form::Not(inner) => vec![inner],
            Form::Index(a, b) | Form::Binary(_, a, b) => vec![a, b],
            Form::Choice {
                then,
                condition,
                otherwise,
            } => vec![then, condition, otherwise],
        }
    }

    /// The variables that it reads and does not bind itself, each once.
    pub fn free_variables(&self) -> Vec<Var> {
        let (mut pending, mut read, mut own) = (vec![self], Vec::new(), Vec::new());
        while let Some(expr) = pending.pop() {
            match &expr.form {
                Form::Var(var) | Form::Member(var) => read.push(*var),
                Form::Comprehension { var, .. } => own.push(*var),
                Form::Inlined(arguments, _) => own.extend(arguments.iter().map(|(var, _)| var)),
                Form::Call(call) => {
                    read.extend(call.family);
                    if let Rest::Captured(var) = call.rest {
                        read.push(var);
                    }
                }
                _ => {}
            }
            pending.extend(expr.parts());
        }
        read.retain(|var| !own.contains(var));
        read.sort_unstable_by_key(|var| var.0);
        read.dedup();
        read
    }
}

impl Item {
    pub fn expr(&self) -> &Expr {
        let (Self::One(expr) | Self::Optional(expr) | Self::Spliced(expr) | Self::Mapped(expr, _)) =
            self;
        expr
    }
}

impl Element {
    pub fn pattern(&self) -> &Pattern {
        let (Self::One(pattern) | Self::Each(pattern, _) | Self::Results(pattern)) = self;
        pattern
    }
}

impl TypePattern {
    fn parts(&self) -> impl Iterator<Item = &Pattern> {
        self.dtype.iter().chain(&self.extents)
    }
}

impl Left {
    pub fn patterns(&self) -> &[Pattern] {
        match self {
            Self::Roots(patterns) => patterns,
            Self::Results(pattern) | Self::Siblings(pattern, _) => std::slice::from_ref(pattern),
            Self::Parameters => &[],
        }
    }
}

impl Pattern {
    /// The calls that can match at the top; `None` if something else can.
    pub fn top_calls(&self) -> Option<Vec<&Call<Element>>> {
        match &self.shape {
            Shape::Call(call) => Some(vec![call]),
            Shape::Either(a, b) => Some([a.top_calls()?, b.top_calls()?].concat()),
            _ => self.inner()?.top_calls(),
        }
    }

    /// The pattern to which this one only adds a name, a type or clauses.
    pub fn inner(&self) -> Option<&Self> {
        match &self.shape {
            Shape::Bind(_, inner) | Shape::Typed(inner, _) | Shape::Guarded(inner, _) => {
                Some(inner)
            }
            _ => None,
        }
    }

    /// The pattern without the names, types and clauses around it.
    pub fn bare(&self) -> &Self {
        self.inner().map_or(self, Self::bare)
    }

    /// The call that it is, types and clauses aside.
    pub fn call_mut(&mut self) -> Option<&mut Call<Element>> {
        match &mut self.shape {
            Shape::Call(call) => Some(call),
            Shape::Typed(inner, _) | Shape::Guarded(inner, _) => inner.call_mut(),
            _ => None,
        }
    }

    /// Whether it is `_`, perhaps with a name.
    pub fn is_wildcard(&self) -> bool {
        matches!(self.bare().shape, Shape::Any)
    }

    pub fn top_ops(&self) -> Vec<Op> {
        let members = self
            .top_calls()
            .into_iter()
            .flatten()
            .flat_map(|call| &call.members);
        members.map(|member| member.op.clone()).collect()
    }

    /// Operators of which one must compute an operand of the root; `None` if none need.
    pub fn ops_below(&self) -> Option<Vec<&Op>> {
        let mut ops = Vec::new();
        for call in self.top_calls()? {
            let mut operands = call.arguments.iter().map(Element::pattern);
            let members = operands
                .find_map(Self::top_calls)?
                .into_iter()
                .flat_map(|call| &call.members);
            ops.extend(members.map(|member| &member.op));
        }
        Some(ops)
    }

    /// How deep its operators nest.
    pub fn depth(&self) -> usize {
        let below = self.parts().into_iter().map(Self::depth).max().unwrap_or(0);
        below + usize::from(matches!(self.shape, Shape::Call(_)))
    }

    /// Adds each variable that it names, with the number of operators above it.
    pub fn variables(&self, depth: usize, found: &mut Vec<(Var, usize)>) {
        if let Shape::Var(var) | Shape::Bind(var, _) = self.shape {
            found.push((var, depth));
        }
        let depth = depth + usize::from(matches!(self.shape, Shape::Call(_)));
        self.parts()
            .into_iter()
            .for_each(|part| part.variables(depth, found));
    }

    /// The variables that only its shape patterns name.
    pub fn shape_variables(&self) -> Vec<Var> {
        let (mut everywhere, mut in_types) = (Vec::new(), Vec::new());
        self.variables(0, &mut everywhere);
        for part in self.all_parts() {
            if let Shape::Typed(_, ty) = &part.shape {
                ty.parts().for_each(|own| own.variables(0, &mut in_types));
            }
        }
        let count = |list: &[(Var, usize)], var| list.iter().filter(|own| own.0 == var).count();
        let vars = in_types.iter().map(|&(var, _)| var);
        vars.filter(|&var| count(&in_types, var) == count(&everywhere, var))
            .collect()
    }

    /// The pattern and all those inside it.
    pub fn all_parts(&self) -> Vec<&Self> {
        let inner = self.parts().into_iter().flat_map(Self::all_parts);
        [self].into_iter().chain(inner).collect()
    }

    fn parts(&self) -> Vec<&Self> {
        match &self.shape {
            Shape::Any | Shape::Var(_) | Shape::Equals(_) | Shape::Near(_) => vec![],
            Shape::Bind(_, inner) | Shape::Optional(inner, _) => vec![inner],
            Shape::Either(a, b) => vec![a, b],
            Shape::Typed(inner, ty) => [&**inner].into_iter().chain(ty.parts()).collect(),
            Shape::Guarded(inner, clauses) => {
                let matched = clauses.iter().filter_map(|clause| match &clause.kind {
                    ClauseKind::Matches(pattern) => Some(pattern),
                    _ => None,
                });
                [&**inner].into_iter().chain(matched).collect()
            }
            Shape::List(elements)
            | Shape::Call(Call {
                arguments: elements,
                ..
            }) => elements.iter().map(Element::pattern).collect(),
        }
    }
}
