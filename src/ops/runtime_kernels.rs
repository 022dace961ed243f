//! The element types for which ONNX Runtime has kernels, from the table that
//! `scripts/runtime_kernels.py` generates.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::signature::Parameter;
use super::{Arg, Call, Fact, Op, infer, writable};
use crate::ir::{DType, Type};

/// The kernels of an operator from one opset on. Each allows some types for each parameter.
struct Version {
    since: i64,
    kernels: Vec<Vec<Parameter>>,
    is_function: bool,
}

/// A line of the table, and what it says once that has been asked.
type Line = (&'static str, OnceLock<Option<Version>>);

/// Each operator's lines without its name, oldest first.
static TABLE: LazyLock<FxHashMap<&str, Vec<Line>>> = LazyLock::new(|| {
    let lines = include_str!("runtime_kernels.tsv").lines();
    let mut table = FxHashMap::<_, Vec<_>>::default();
    for (name, rest) in lines.filter_map(|line| line.split_once('\t')) {
        table.entry(name).or_default().push((rest, OnceLock::new()));
    }
    table
});

impl Version {
    fn read(line: &'static str) -> Option<Self> {
        let parameter = |entry: &'static str| {
            let (name, mask) = entry.split_once(':')?;
            let mask = u64::from_str_radix(mask, 16).ok()?;
            Some(Parameter { name, mask })
        };
        let kernel = |field: &'static str| field.split(' ').filter_map(parameter).collect();
        let kernels = line.strip_suffix("\tfunction");
        let mut fields = kernels.unwrap_or(line).split('\t');
        Some(Self {
            since: fields.next()?.parse().ok()?,
            kernels: fields.map(kernel).collect(),
            is_function: kernels.is_some(),
        })
    }

    fn of(call: &Call<Fact>) -> Option<&'static Self> {
        let lines = TABLE.get(&*call.op.name().name).into_iter().flatten().rev();
        let mut versions =
            lines.filter_map(|(line, read)| read.get_or_init(|| Self::read(line)).as_ref());
        versions.find(|version| version.since <= call.opset)
    }
}

/// Whether the runtime can run a call, as far as the element types of its operands and of each `result` are known.
/// A declared operator is its author's matter.
pub fn has_runtime_kernel(call: &Call<Fact>, result: impl Fn(usize) -> Option<DType>) -> bool {
    let Some(signature) = call.op.signature().version(call.opset) else {
        return call.op.meaning().is_some();
    };
    let operands = (0..call.args.len()).flat_map(|slot| {
        let parameter = signature.parameter(slot);
        (call.all(slot).iter()).map(move |fact| (parameter, fact.ty.dtype()))
    });
    let types = signature.result_types.iter().copied().map(Some);
    let typed = operands.chain(types.zip((0..call.results).map(&result)));
    let fits = |kernel: &Vec<Parameter>| {
        typed.clone().all(|(parameter, dtype)| {
            let own = kernel
                .iter()
                .find(|own| Some(own.name) == parameter.map(|p| p.name));
            own.zip(dtype).is_none_or(|(own, dtype)| own.allows(dtype))
        })
    };
    Version::of(call).is_some_and(|version| version.kernels.iter().any(fits))
}

/// Whether the runtime has a kernel for a call, or else a body that it may be able to run.
pub(super) fn may_run(call: &Call<Fact>) -> bool {
    let results = infer(call).unwrap_or_default();
    Version::of(call).is_some_and(|version| version.is_function)
        || has_runtime_kernel(call, |result| results.get(result)?.ty.dtype())
}

/// Whether an `Identity` can be written for a value of this type, and runs.
pub fn can_copy(ty: &Type, opset: i64) -> bool {
    match (ty, Op::standard("Identity")) {
        (Type::Tensor(..), Some(identity)) => {
            let mut call = Call::new(identity, opset);
            call.args[0] = Arg::One(Fact::of(ty.clone()));
            writable(&call).is_ok() && has_runtime_kernel(&call, |_| None)
        }
        (Type::Sequence(item), _) => opset >= 14 && matches!(**item, Type::Tensor(..)),
        (Type::Optional(_) | Type::Unknown, _) => opset >= 16,
        _ => false,
    }
}
