//! The whole of the embedding: hand a program over, price the choices, and read the result back.

use std::collections::HashMap;

use tensor_rewrite::{
    Attribute, DType, Dim, Error, Graph, GraphBuilder, Node, Optimizer, Report, Result, RuleSet,
    Tensor, Type, Value,
};

use crate::engine::{Matrix, Program, Slot, Step};

const OPSET: i64 = 21;

pub fn optimize(program: &Program) -> Result<(Program, Report)> {
    let rules = RuleSet::builder()
        .text("tiny.rules", include_str!("tiny.rules"))
        .build()?;
    let optimizer = Optimizer::new(&rules).target("tiny").cost_model(cost);
    let (graph, report) = optimizer.optimize(to_graph(program, &rules)?)?;
    Ok((from_graph(&graph)?, report))
}

/// The engine pays for each step and for each number that it touches. Rules may offer any operator
/// of ONNX, so those that it lacks cost more than anything.
fn cost(node: &Node, _usual: f64) -> f64 {
    let Some(result) = node.result(0) else {
        return f64::INFINITY;
    };
    let depth = node.operand(0).and_then(|x| extents(x).last());
    let per_element = match node.op() {
        "Transpose" | "Relu" | "Add" | "Mul" => 1.0,
        "MatMul" | "tiny.Dense" => depth.unwrap_or(1.0),
        _ => return f64::INFINITY,
    };
    1000.0 + per_element * extents(result).product::<f64>()
}

/// In a cost model, every extent is a number.
fn extents(value: &Value) -> impl Iterator<Item = f64> {
    let shape = value.ty().shape().unwrap_or_default();
    shape.iter().filter_map(Dim::as_i64).map(|n| n as f64)
}

fn to_graph(program: &Program, rules: &RuleSet) -> Result<Graph> {
    let mut builder = GraphBuilder::new(rules, OPSET)?;
    let mut values: Vec<Value> = Vec::new();
    for step in &program.steps {
        let read = |slot: &Slot| &values[slot.0];
        values.push(match step {
            Step::Input { columns } => {
                let shape = [Dim::named("batch"), Dim::from(*columns)];
                builder.input("x", Type::tensor(DType::F32, shape))?
            }
            Step::Weight(w) => {
                builder.constant("", Tensor::new(&[w.rows, w.columns], w.values.clone())?)?
            }
            Step::Transpose(x) => builder.node("Transpose", [read(x)], [])?,
            Step::Relu(x) => builder.node("Relu", [read(x)], [])?,
            Step::Add(a, b) => builder.node("Add", [a, b].map(read), [])?,
            Step::Mul(a, b) => builder.node("Mul", [a, b].map(read), [])?,
            Step::MatMul(a, b) => builder.node("MatMul", [a, b].map(read), [])?,
            Step::Dense { x, w, b, slope } => {
                let attributes = [("slope", Attribute::Float(*slope))];
                builder.node("tiny.Dense", [x, w, b].map(read), attributes)?
            }
        });
    }
    builder.output("y", values.last().ok_or(Error::new("no steps"))?)?;
    Ok(builder.build())
}

fn from_graph(graph: &Graph) -> Result<Program> {
    let mut program = Program::default();
    let mut slots = HashMap::new();
    for input in graph.main().inputs() {
        let columns = extents(input).last().unwrap_or(1.0) as usize;
        slots.insert(input.id(), program.push(Step::Input { columns }));
    }
    for node in graph.main().nodes() {
        let mut operands = Vec::new();
        for operand in node.operands().iter().flatten() {
            operands.push(match operand.constant() {
                Some(weight) => program.push(Step::Weight(to_matrix(weight)?)),
                None => slots[&operand.id()],
            });
        }
        let slot = program.push(to_step(node, &operands)?);
        slots.extend(node.result(0).map(|result| (result.id(), slot)));
    }
    Ok(program)
}

fn to_step(node: &Node, operands: &[Slot]) -> Result<Step> {
    Ok(match (node.op(), operands, node.attribute("slope")) {
        ("Transpose", &[x], _) => Step::Transpose(x),
        ("Relu", &[x], _) => Step::Relu(x),
        ("Add", &[a, b], _) => Step::Add(a, b),
        ("Mul", &[a, b], _) => Step::Mul(a, b),
        ("MatMul", &[a, b], _) => Step::MatMul(a, b),
        ("tiny.Dense", &[x, w, b], Some(&Attribute::Float(slope))) => {
            Step::Dense { x, w, b, slope }
        }
        (op, ..) => return Err(Error::new(format!("the engine cannot run {op}"))),
    })
}

fn to_matrix(tensor: &Tensor) -> Result<Matrix> {
    let (rows, columns) = match *tensor.shape() {
        [] => (1, 1),
        [columns] => (1, columns),
        [rows, columns] => (rows, columns),
        _ => return Err(Error::new("the engine has only matrices")),
    };
    Ok(Matrix {
        rows,
        columns,
        values: tensor.values()?.into_owned(),
    })
}
