//! Handles to operators, and the set of operators that a graph may use.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock, OnceLock};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::definition::{Definition, Symbolic};
use super::table::{self, NEWEST_OPSET, OLDEST_OPSET};
use super::{Call, Fact, Signature, fused, ncnn, standard};
use crate::error::Result;
use crate::ir::{Dim, Graph, OpName, Tensor};
use crate::kernels::pooling::tuned::Processor;

/// A slot of a declared operator that its body hands to a call as it is, and uses in no other way.
pub struct Passed {
    pub slot: usize,
    /// The body has no other call of this operator.
    pub to: Op,
    pub inner_slot: usize,
    /// Whether `..name` passes it, with all the call's other slots.
    pub is_rest: bool,
}

/// What a declared operator computes.
pub trait Meaning: Send + Sync {
    /// The body for these operand types and attribute values, or `None` if there is no body.
    /// Its inputs are the operands that are present, in order.
    fn expand(&self, call: &Call<Fact>) -> Result<Option<Graph>>;

    /// What is known of the results.
    fn infer(&self, call: &Call<Fact>) -> Result<Vec<Fact>>;

    /// The body's arithmetic in flops, given an estimate of each extent.
    fn work(&self, _call: &Call<Fact>, _size: &dyn Fn(&Dim) -> f64) -> f64 {
        0.0
    }

    /// How many parts the definition has, and how deep they nest, with all that it uses written out.
    fn parts_and_depth(&self) -> (usize, usize) {
        (0, 0)
    }

    fn passed(&self, _own: &Signature) -> Vec<Passed> {
        Vec::new()
    }

    /// The operators that the body may use.
    fn registry(&self) -> Registry {
        Registry::default()
    }

    /// Whether the runtime already has the operator.
    fn is_extern(&self) -> bool;

    /// Whether a built-in file declares it.
    fn is_built_in(&self) -> bool {
        false
    }

    /// The version of its domain that it belongs to, if it names one.
    fn version(&self) -> Option<i64> {
        None
    }

    /// The operators that its body spells out.
    fn spelled(&self) -> Vec<Op> {
        Vec::new()
    }

    /// Whether [`Meaning::expand`] gives a body.
    fn has_body(&self) -> bool {
        true
    }
}

/// Evaluates a declared operator.
pub type Kernel = Arc<dyn Fn(&Call<Tensor>) -> Result<Vec<Tensor>> + Send + Sync>;

/// A [`Kernel`] that may have a tuned form, which it uses if it is given a processor.
type Runner = Arc<dyn Fn(&Call<Tensor>, Option<Processor>) -> Result<Vec<Tensor>> + Send + Sync>;

fn built_in_runner(name: &OpName) -> Option<Runner> {
    match (&*name.domain, &*name.name) {
        ("fused", "GlobalAvgMaxPool") => Some(Arc::new(fused::planes)),
        ("fused", "ChannelAvgMax") => Some(Arc::new(fused::channels)),
        ("ncnn", "Pooling") => Some(Arc::new(ncnn::run)),
        _ => None,
    }
}

/// A standard or declared operator. Handles compare by name.
#[derive(Clone)]
pub struct Op(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    /// A hash of the name, which spares comparing most names.
    key: u64,
    signature: Signature,
    definition: Definition,
    meaning: Option<Arc<dyn Meaning>>,
    kernel: Option<Runner>,
}

struct Standard {
    lines: Vec<&'static str>,
    op: OnceLock<Option<Op>>,
}

static STANDARD: LazyLock<IndexMap<&str, Standard, FxBuildHasher>> = LazyLock::new(|| {
    let unread = |(name, lines)| {
        let op = OnceLock::new();
        (name, Standard { lines, op })
    };
    table::operators().into_iter().map(unread).collect()
});

impl Op {
    /// The standard operator of this name, from whichever opset has it.
    pub fn standard(name: &str) -> Option<Self> {
        let (&name, entry) = STANDARD.get_key_value(name)?;
        let read = || {
            let signature = table::signature(name, &entry.lines)?;
            Some(Self(Arc::new(Parts {
                key: FxBuildHasher.hash_one(&signature.name),
                signature,
                definition: standard::definition(name),
                meaning: None,
                kernel: None,
            })))
        };
        entry.op.get_or_init(read).clone()
    }

    /// A declared operator, with its built-in kernel if it has one.
    pub(super) fn declared(
        signature: Signature,
        definition: Definition,
        meaning: Arc<dyn Meaning>,
    ) -> Self {
        Self(Arc::new(Parts {
            key: FxBuildHasher.hash_one(&signature.name),
            kernel: built_in_runner(&signature.name),
            signature,
            definition,
            meaning: Some(meaning),
        }))
    }

    /// An operator that can be evaluated, and of which nothing else is known.
    pub(super) fn run_by(
        signature: Signature,
        kernel: fn(&Call<Tensor>) -> Result<Vec<Tensor>>,
    ) -> Self {
        Self(Arc::new(Parts {
            key: FxBuildHasher.hash_one(&signature.name),
            signature,
            definition: Definition::opaque(""),
            meaning: None,
            kernel: Some(Arc::new(move |call, _| kernel(call))),
        }))
    }

    #[inline]
    pub fn name(&self) -> &OpName {
        &self.0.signature.name
    }

    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// The meaning of a declared operator; `None` for a standard one.
    #[inline]
    pub fn meaning(&self) -> Option<&Arc<dyn Meaning>> {
        self.0.meaning.as_ref()
    }

    /// A hash of the name. Operators with different keys differ.
    #[inline]
    pub fn key(&self) -> u64 {
        self.0.key
    }

    /// Whether it is declared, or `opset` is understood and has it.
    pub fn is_in(&self, opset: i64) -> bool {
        let is_understood = (OLDEST_OPSET..=NEWEST_OPSET).contains(&opset);
        self.meaning().is_some() || is_understood && self.signature().version(opset).is_some()
    }

    /// Whether a built-in file describes it as a runtime's own operator. A model may use it in ways
    /// that the description leaves out, and such a node passes through as an unknown one does.
    pub fn is_runtimes_own(&self) -> bool {
        (self.meaning()).is_some_and(|meaning| meaning.is_extern() && meaning.is_built_in())
    }

    /// The version of its domain that a model imports, if the operator is declared for another.
    pub fn other_version_in(&self, graph: &Graph) -> Option<i64> {
        let own = self.meaning()?.version()?;
        let imported = graph.opsets.get(&*self.name().domain);
        imported.copied().filter(|&version| version != own)
    }

    /// Whether its first two operands may be swapped.
    #[inline]
    pub fn is_commutative(&self) -> bool {
        self.0.definition.is_commutative
    }

    /// Whether it only relabels its first operand.
    #[inline]
    pub fn is_view(&self) -> bool {
        self.0.definition.is_view
    }

    /// Whether its results are copies of its operands' elements.
    pub fn is_mover(&self) -> bool {
        matches!(self.0.definition.symbolic, Symbolic::Moved)
    }

    /// Whether each weight needs a call of its own, even one that equals another's.
    pub fn marks_weights(&self) -> bool {
        self.0.definition.marks_weights
    }

    /// Whether every runtime insists on the rank that its other slots decide.
    pub fn has_strict_rank(&self) -> bool {
        self.0.definition.has_strict_rank
    }

    /// Whether it has a kernel or a body. Operators that take subgraphs have neither.
    pub fn can_eval(&self) -> bool {
        self.has_kernel() || self.meaning().is_some_and(|meaning| meaning.has_body())
    }

    /// Whether [`eval`](super::eval) runs it.
    pub fn has_kernel(&self) -> bool {
        self.0.definition.kernel.is_some() || self.0.kernel.is_some()
    }

    /// Whether inference can tell the shapes of its results.
    pub fn can_infer(&self) -> bool {
        self.0.definition.shapes.is_some() || self.0.meaning.is_some()
    }

    pub(super) fn definition(&self) -> &Definition {
        &self.0.definition
    }

    pub(super) fn kernel(&self) -> Option<&Runner> {
        self.0.kernel.as_ref()
    }
}

impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.key == other.0.key && self.name() == other.name()
    }
}

impl Eq for Op {}

impl PartialOrd for Op {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Op {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        if self == other {
            return std::cmp::Ordering::Equal;
        }
        self.name().cmp(other.name())
    }
}

impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key.hash(state);
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A Bloom filter of operators.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpSet(u128);

impl OpSet {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// False only if no operator is in both.
    pub fn may_meet(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl<'a> FromIterator<&'a Op> for OpSet {
    fn from_iter<I: IntoIterator<Item = &'a Op>>(ops: I) -> Self {
        Self(
            ops.into_iter()
                .fold(0, |bits, op| bits | 1 << (op.0.key % 128)),
        )
    }
}

/// The standard operators, and those that have been declared.
#[derive(Clone, Default)]
pub struct Registry {
    declared: IndexMap<OpName, Op>,
}

impl Registry {
    /// The standard operators, and the built-in ones that no rule file declares.
    pub(crate) fn built_in() -> Self {
        let op = ncnn::pooling();
        Self {
            declared: [(op.name().clone(), op)].into(),
        }
    }

    /// The operator, unless it is a standard one that `opset` lacks or `opset` is not understood.
    pub fn get(&self, name: &OpName, opset: i64) -> Option<Op> {
        self.find(name).filter(|op| op.is_in(opset))
    }

    /// The operator, from whichever opset has it.
    pub fn find(&self, name: &OpName) -> Option<Op> {
        let standard = name.domain.is_empty().then(|| Op::standard(&name.name));
        standard
            .flatten()
            .or_else(|| self.declared.get(name).cloned())
    }

    /// The names of the standard operators, then those of the declared ones.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let standard = STANDARD.keys().map(|&name| name.to_owned());
        standard.chain(self.declared.keys().map(OpName::to_string))
    }

    /// The declared operators, in the order of their declarations.
    pub fn declared(&self) -> impl Iterator<Item = &Op> {
        self.declared.values()
    }

    /// The domains that a graph's declared operators name a version of, and that it does not import.
    pub fn missing_imports(&self, graph: &Graph) -> IndexMap<String, i64> {
        let nodes = graph.bodies().flat_map(|(body, _)| body.all_nodes());
        let import = |name: &OpName| {
            let is_missing = !name.domain.is_empty() && !graph.opsets.contains_key(&*name.domain);
            let op = is_missing.then(|| self.declared.get(name))??;
            Some((name.domain.to_string(), op.meaning()?.version()?))
        };
        nodes.filter_map(|node| import(&node.op)).collect()
    }

    /// Adds an operator, in place of any declared under the same name.
    pub fn declare(
        &mut self,
        signature: Signature,
        meaning: Arc<dyn Meaning>,
        kernel: Option<Kernel>,
    ) {
        let mut op = Op::declared(signature, Definition::opaque(""), meaning);
        if let Some(kernel) = kernel {
            Arc::make_mut(&mut op.0).kernel = Some(Arc::new(move |call, _| kernel(call)));
        }
        self.declared.insert(op.name().clone(), op);
    }

    /// The standard operators, and the declared ones among `names`.
    pub fn only<'n>(&self, names: impl Iterator<Item = &'n OpName>) -> Self {
        let entry = |name: &OpName| Some((name.clone(), self.declared.get(name)?.clone()));
        Self {
            declared: names.filter_map(entry).collect(),
        }
    }

    /// The operators of both. Where they share a name, it is that of `other`.
    pub fn joined(mut self, other: &Self) -> Self {
        self.declared.extend(other.declared.clone());
        self
    }
}
