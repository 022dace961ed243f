//! Building a graph in code.

use std::collections::HashMap;

use tensor_rewrite::{GraphBuilder, Type, Value};

use crate::arguments::{check_list, list, required};
use crate::attribute::trw_attribute;
use crate::error::{Failure, Outcome, guard, trw_error};
use crate::graph::trw_graph;
use crate::loan::{Loan, trw_loan};
use crate::owned::{free, handle};
use crate::rules::trw_rules;
use crate::string::trw_string;
use crate::tensor::trw_tensor;
use crate::types::{trw_dim, trw_dtype};
use crate::walk::{Mirror, trw_value};

/// Builds a graph a node at a time. It checks each, and one that it refuses leaves the graph as it
/// was. The values that it gives are its own, and have their inferred types.
pub struct trw_builder {
    /// `None` once it is finished.
    open: Option<GraphBuilder>,
    mirror: Mirror,
    /// By the address that C has, so a stranger is refused without being read.
    values: HashMap<*const trw_value, Value>,
}

impl trw_builder {
    fn open(&mut self) -> Outcome<&mut GraphBuilder> {
        self.open.as_mut().ok_or_else(finished)
    }

    fn hand_out(&mut self, value: Value) -> *const trw_value {
        let address = self.mirror.value(&value);
        self.values.insert(address, value);
        address
    }

    fn find(&self, address: *const trw_value, name: &str) -> Outcome<Value> {
        let stranger = || Failure::argument(format!("{name} is not a value of this builder"));
        self.values.get(&address).cloned().ok_or_else(stranger)
    }

    fn operands(&self, addresses: &[*const trw_value]) -> Outcome<Vec<Option<Value>>> {
        let operand = |(position, &address): (usize, &*const trw_value)| match address.is_null() {
            true => Ok(None),
            false => self.find(address, &format!("operand {position}")).map(Some),
        };
        addresses.iter().enumerate().map(operand).collect()
    }
}

fn finished() -> Failure {
    Failure::argument("the builder is finished".to_owned())
}

/// Starts a graph for a version of ONNX's operator set, which limits what rules may write too.
#[unsafe(no_mangle)]
pub extern "C" fn trw_builder_new(
    rules: Option<&trw_rules>,
    opset: i64,
    builder: Option<&mut *mut trw_builder>,
) -> *mut trw_error {
    guard(|| {
        let (rules, builder) = (required(rules, "rules")?, required(builder, "builder")?);
        *builder = handle(trw_builder {
            open: Some(GraphBuilder::new(&rules.rules, opset)?),
            mirror: Mirror::default(),
            values: HashMap::new(),
        });
        Ok(())
    })
}

/// Adds an input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_builder_input(
    builder: Option<&mut trw_builder>,
    name: trw_string,
    dtype: trw_dtype,
    shape: *const trw_dim,
    rank: usize,
    value: Option<&mut *const trw_value>,
) -> *mut trw_error {
    guard(|| {
        let (builder, value) = (required(builder, "builder")?, required(value, "value")?);
        // SAFETY: the header's contract for a list.
        let shape = unsafe { list(shape, rank, "shape") }?
            .iter()
            .map(trw_dim::read);
        let ty = Type::tensor(dtype.read()?, shape.collect::<Outcome<Vec<_>>>()?);
        let input = builder.open()?.input(name.text("name")?, ty)?;
        *value = builder.hand_out(input);
        Ok(())
    })
}

/// Adds a constant, such as a weight, whose name may be empty. If `loan` is NULL, its elements are
/// copied. If not, the builder and its graph hold them, as does a result that has them unchanged.
#[unsafe(no_mangle)]
pub extern "C" fn trw_builder_constant(
    builder: Option<&mut trw_builder>,
    name: trw_string,
    tensor: Option<&trw_tensor>,
    loan: Option<&trw_loan>,
    value: Option<&mut *const trw_value>,
) -> *mut trw_error {
    guard(|| {
        let loan = Loan::take(loan);
        let (builder, value) = (required(builder, "builder")?, required(value, "value")?);
        let tensor = required(tensor, "tensor")?.read(loan)?;
        let constant = builder.open()?.constant(name.text("name")?, tensor)?;
        *value = builder.hand_out(constant);
        Ok(())
    })
}

/// Adds a node of an ONNX operator, or of one that the rules declare, and writes `result_count` values
/// to `results`. Operands and attributes have the names and positions of the newest opset, and an
/// operand that is left out is NULL. A model with subgraphs must come from text or ONNX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_builder_node(
    builder: Option<&mut trw_builder>,
    op: trw_string,
    operands: *const *const trw_value,
    operand_count: usize,
    attributes: *const trw_attribute,
    attribute_count: usize,
    results: *mut *const trw_value,
    result_count: usize,
) -> *mut trw_error {
    guard(|| {
        let builder = required(builder, "builder")?;
        check_list(results, result_count, "results")?;
        // SAFETY: the header's contract for a list. `results` may be this one, but is written later.
        let operands = builder.operands(unsafe { list(operands, operand_count, "operands") }?)?;
        // SAFETY: the header's contract for a list.
        let attributes = unsafe { list(attributes, attribute_count, "attributes") }?.iter();
        let attributes: Vec<_> = attributes
            .map(trw_attribute::read)
            .collect::<Outcome<_>>()?;
        let values = builder.open()?.node_with_results(
            op.text("op")?,
            operands.iter().map(Option::as_ref),
            attributes,
            result_count,
        )?;
        for (position, value) in (0..result_count).zip(values) {
            // SAFETY: the list was checked, and has room for `result_count`.
            unsafe { results.add(position).write(builder.hand_out(value)) };
        }
        Ok(())
    })
}

/// Makes a value an output.
#[unsafe(no_mangle)]
pub extern "C" fn trw_builder_output(
    builder: Option<&mut trw_builder>,
    name: trw_string,
    value: *const trw_value,
) -> *mut trw_error {
    guard(|| {
        let builder = required(builder, "builder")?;
        let value = builder.find(value, "`value`")?;
        Ok(builder.open()?.output(name.text("name")?, &value)?)
    })
}

/// Gives the graph. The builder takes nothing more, and must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn trw_builder_finish(
    builder: Option<&mut trw_builder>,
    graph: Option<&mut *mut trw_graph>,
) -> *mut trw_error {
    guard(|| {
        let (builder, graph) = (required(builder, "builder")?, required(graph, "graph")?);
        *graph = trw_graph::give(builder.open.take().ok_or_else(finished)?.build());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn trw_builder_free(builder: Option<Box<trw_builder>>) {
    free(builder);
}
