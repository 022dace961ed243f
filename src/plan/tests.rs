//! Worked examples, and random graphs that must run from their arenas as they do without.

use std::sync::LazyLock;

use fastrand::Rng;

use super::layouts::vote;
use super::{Action, Placement, Plan};
use crate::eval::{self, Evaluator};
use crate::formats::text;
use crate::ir::{Graph, Order};
use crate::rules::RuleSet;

/// A target whose operators differ in every way that layouts can.
const MIXED: &str = "target mixed {
    layout Relu = any;
    layout Neg = any(any);
    layout Abs = NHWC(W = aligned(32)), HWC(compact);
    layout Add = any(compact);
    layout MaxPool = NCHW(H = aligned(16), C = aligned(64)), NHCW(C = aligned(8), H = compact);
}";

static RULES: LazyLock<RuleSet> =
    LazyLock::new(|| RuleSet::builder().text("mixed", MIXED).build().unwrap());

fn parsed(text: &str) -> Graph {
    text::parse("test", text, None, RULES.registry()).unwrap()
}

/// Whether the graph gives the same from its arena. Factors that are powers of two round nothing.
fn runs_the_same(graph: &Graph, plan: &Plan) -> bool {
    let inputs = eval::random_inputs(graph, 1).unwrap();
    let plain = eval::run(graph, RULES.registry(), inputs.clone()).unwrap();
    plan.run(graph, &mut Evaluator::new(RULES.registry()), inputs)
        .unwrap()
        == plain
}

/// The plan, once it has been run.
#[track_caller]
fn planned(target: &str, text: &str) -> Plan {
    let graph = parsed(text);
    let plan = Plan::of(&graph, &RULES, Some(target)).unwrap();
    assert!(runs_the_same(&graph, &plan), "{text}\n{plan}");
    plan
}

/// The inputs of the last concat, then its output.
fn last_concat(plan: &Plan) -> (Vec<&Placement>, &Placement) {
    let step = plan
        .steps
        .iter()
        .rfind(|step| matches!(step.action, Action::Concat { .. }))
        .unwrap();
    (
        step.reads
            .iter()
            .map(|&input| &plan.tensors[input])
            .collect(),
        &plan.tensors[step.writes[0]],
    )
}

/// Where the inputs of the last concat start within its output.
fn starts(plan: &Plan) -> Vec<usize> {
    let (inputs, output) = last_concat(plan);
    inputs
        .iter()
        .map(|input| input.offset.unwrap() - output.offset.unwrap())
        .collect()
}

/// Each copy and conversion, as `name: reason`.
fn reasons(plan: &Plan) -> Vec<String> {
    let reasons = plan.steps.iter().filter_map(|step| match &step.action {
        Action::Copy { reason } | Action::Convert { reason } => {
            Some(format!("{}: {reason}", plan.tensors[step.writes[0]].name))
        }
        _ => None,
    });
    reasons.collect()
}

#[test]
fn a_value_without_a_name_is_given_one() {
    let text =
        "graph g(x: f32[1, 4]) -> (y) { y = Neg(Concat(Relu(x), Relu(Add(x, 1.0)), axis = 1)); }";
    let plan = planned("mixed", text);
    let mut names = Vec::from_iter(plan.tensors.iter().map(|tensor| &tensor.name));
    names.sort();
    names.dedup();
    assert_eq!(names, ["add", "c", "concat", "relu", "relu_1", "x", "y"]);

    let open = parsed("graph g(x: f32[4]) -> (y) { y = Neg(NonZero(x)); }");
    let refusal = Plan::of(&open, &RULES, None).unwrap_err().to_string();
    assert!(refusal.contains("`nonzero` is i64["), "{refusal}");
}

#[test]
fn orders_name_their_dimensions() {
    let channels = [
        ("C", 0),
        ("NC", 0),
        ("CHW", 2),
        ("HCW", 1),
        ("HWC", 0),
        ("NCHW", 2),
        ("NHCW", 1),
        ("NHWC", 0),
        ("NCDHW", 3),
        ("NDHWC", 0),
    ];
    for (name, index) in channels {
        let order = Order::parse(name).unwrap();
        assert_eq!(
            (order.to_string(), order.memory_index('C')),
            (name.into(), Some(index))
        );
    }
    for name in ["", "N", "NCC", "nchw", "NCHWD0", "CHÉ"] {
        assert!(Order::parse(name).is_err(), "{name}");
    }
}

#[test]
fn a_concats_axis_has_the_name_of_its_rank() {
    for (rank, names) in ["C", "NC", "CHW", "NCHW", "NCDHW", ""]
        .into_iter()
        .enumerate()
        .map(|(index, names)| (index + 1, names))
    {
        for axis in 0..rank {
            let (shape, from_end) = (vec![2; rank], axis as i64 - rank as i64);
            let plan = planned(
                "cpu",
                &format!(
                    "graph g(x: f32{shape:?}) -> (y) {{ y = Concat(x, x, axis = {from_end}); }}"
                ),
            );
            let dimension = names.chars().nth(axis);
            assert_eq!(
                plan.steps[2].action,
                Action::Concat {
                    node: 0,
                    axis,
                    dimension
                }
            );
        }
    }
}

#[test]
fn the_vote_goes_to_the_majority_then_to_planar_channels_then_to_the_first() {
    let cases = [
        ("HWC CHW HWC", "HWC"),
        ("HCW CHW", "CHW"),
        ("HWC HCW CHW", "CHW"),
        ("NHWC NCHW", "NCHW"),
        ("NDHWC NCDHW", "NCDHW"),
        ("NCDHW NDCHW", "NDCHW"),
        ("HCW HWC", "HCW"),
        ("HWC HCW", "HWC"),
    ];
    for (voters, winner) in cases {
        let orders: Vec<_> = voters
            .split(' ')
            .map(|name| Order::parse(name).unwrap())
            .collect();
        assert_eq!(vote(&orders).unwrap().to_string(), winner, "{voters}");
    }
}

#[test]
fn readers_share_a_reorder() {
    let plan = planned(
        "vpu",
        "graph g(a: f32[1, 2, 3, 3] {layout = NHWC}, b: f32[1, 2, 3, 3]) -> (y {layout = NHWC}, z {layout = NHWC}) {
            first = Relu(a);
            y = Concat(b, first, Neg(a), axis = 1);
            z = Add(first, Mul(a, a));
        }",
    );
    assert_eq!(reasons(&plan), ["b: reorder NCHW to NHWC for Concat `y`"]);
    assert_eq!((plan.copied_bytes, starts(&plan)), (0, vec![0, 8, 16]));

    let plan = planned(
        "cpu",
        "graph g(x: f32[1, 2, 3, 3] {layout = NHWC}) -> (y, z) { y = GlobalMaxPool(x); z = Softmax(x); }",
    );
    assert_eq!(
        reasons(&plan),
        ["x: reorder NHWC to NCHW for GlobalMaxPool `y`"]
    );
}

#[test]
fn a_concat_takes_the_largest_scale_factor() {
    for (least, multiplier) in [(1, 8), (2, 4)] {
        let plan = planned(
            "cpu",
            &format!(
                "graph g(a: f32[1, 2] {{scale = {least}}}, b: f32[1, 2] {{scale = 8}}) -> (y) {{
                    const k: f32[1, 2] = [3, 4];
                    y = Concat(Relu(a), Relu(b), k, axis = 1);
                }}"
            ),
        );
        let (inputs, output) = last_concat(&plan);
        assert!(
            inputs
                .iter()
                .chain([&output])
                .all(|tensor| tensor.scale == 8.0)
        );
        let reasons = reasons(&plan);
        assert!(
            reasons[0].ends_with(&format!("multiply by {multiplier} for Concat `y`")),
            "{reasons:?}"
        );
        assert_eq!(
            reasons[1..],
            [
                "k: it is a constant",
                "y: multiply by 0.125 for the graph's output"
            ]
        );
    }
}

#[test]
fn scale_factors_pass_through_the_operators_that_allow_it() {
    let carrying = [
        "Abs(x)",
        "AveragePool(x, kernel_shape = [2, 2])",
        "DepthToSpace(x, blocksize = 2)",
        "Div(x, 3.0)",
        "Expand(x, [2, 1, 1, 1])",
        "Flatten(x)",
        "Gather(x, [1], axis = 1)",
        "GlobalAveragePool(x)",
        "GlobalMaxPool(x)",
        "Identity(x)",
        "LeakyRelu(x)",
        "MatMul(x, m)",
        "MaxPool(x, kernel_shape = [2, 2])",
        "Mul(x, 3.0)",
        "Neg(x)",
        "PRelu(x, 0.3)",
        "ReduceMax(x)",
        "ReduceMean(x)",
        "ReduceMin(x)",
        "ReduceSum(x)",
        "Relu(x)",
        "Reshape(x, [-1])",
        "Slice(x, [1], [2], [1])",
        "SpaceToDepth(x, blocksize = 2)",
        "Split(x, [4], axis = 1)",
        "Squeeze(x)",
        "Tile(x, [2, 1, 1, 1])",
        "Transpose(x)",
        "Unsqueeze(x, [0])",
        "fused.ChannelAvgMax(x)",
        "Conv(x, w, b)",
        "ConvTranspose(x, w, b)",
        "Gemm(Reshape(x, [8, 2]), m, 0.3)",
        "Add(x, 0.3)",
        "Max(x, 0.3)",
        "Mean(x, 0.3)",
        "Min(x, 0.3)",
        "Sub(0.3, x)",
        "Sum(x, x, 0.3)",
    ];
    let others = [
        "Tanh(x)",
        "Mul(x, x)",
        "Div(1.0, x)",
        "Clip(x, 0.0, 0.5)",
        "Cast(x, to = f64)",
    ];
    for call in carrying.into_iter().chain(others) {
        let constants =
            "const w: f32[4, 4, 1, 1] = 0.7; const b: f32[4] = 0.3; const m: f32[2, 2] = 0.7;";
        let plan = planned(
            "cpu",
            &format!(
                "graph g(x: f32[1, 4, 2, 2] {{scale = 4}}) -> (y) {{ {constants} y = {call}; }}"
            ),
        );
        let is_divided_last = matches!(plan.steps.last().unwrap().action, Action::Convert { .. });
        assert_eq!(is_divided_last, carrying.contains(&call), "{call}");
    }
}

#[test]
fn aligned_rows_pass_to_the_output_of_a_channel_concat() {
    let plan = planned(
        "vpu",
        "graph g(a: f16[1, 2, 4, 10], b: f16[1, 3, 4, 10]) -> (y) {
            y = Relu(Concat(MaxPool(a, kernel_shape = [1, 1]), MaxPool(b, kernel_shape = [1, 1]), axis = 1));
        }",
    );
    assert_eq!(last_concat(&plan).1.strides, [640, 128, 32, 2]);
    assert_eq!((plan.copied_bytes, starts(&plan)), (0, vec![0, 256]));
}

#[test]
fn a_concat_of_rows_copies_the_inputs_that_need_their_own() {
    let cases = [
        ("Relu(b)", 0),
        ("Softmax(b)", 96),
        ("MaxPool(b, kernel_shape = [1, 1])", 96),
    ];
    for (second, copied) in cases {
        let plan = planned(
            "vpu",
            &format!(
                "graph g(a: f16[1, 2, 4, 4], b: f16[1, 2, 4, 6]) -> (y) {{ y = Relu(Concat(Relu(a), {second}, axis = 3)); }}"
            ),
        );
        assert_eq!(last_concat(&plan).1.strides, [160, 80, 20, 2]);
        assert_eq!(
            (plan.copied_bytes, starts(&plan)),
            (copied, vec![0, 8]),
            "{second}"
        );
    }
}

#[test]
fn each_copy_has_its_reason() {
    let plan = planned(
        "mixed",
        "graph g(x: f32[2, 2]) -> (y, out, also) {
            const k: f32[2, 1] = [1, 2];
            out = Relu(x);
            twice = Neg(x);
            dense = Tanh(x);
            read = Neg(out);
            also = Tanh(read);
            y = Concat(x, k, out, twice, twice, dense, read, axis = 1);
        }",
    );
    let expected = [
        "x: it is an input of the graph",
        "k: it is a constant",
        "out: it is an output of the graph",
        "twice: it already lies inside `y`",
        "dense: Tanh `dense` cannot write the strides [52, 4] from byte 36",
        "read: Tanh `also` cannot read the strides [52, 4] from byte 44",
    ];
    assert_eq!(reasons(&plan), expected);
    assert_eq!(plan.copied_bytes, 5 * 16 + 8);
}

#[test]
fn nested_concats_and_prefixes_share_one_buffer() {
    let nested = ["a, b", "ab, c", "abc, d"];
    let prefixes = ["a, b", "a, b, c", "a, b, c, d"];
    for ([ab, abc, abcd], target) in [nested, prefixes]
        .into_iter()
        .flat_map(|lists| [(lists, "cpu"), (lists, "vpu")])
    {
        for (first, copied) in [("Relu(x)", 0), ("x", 72)] {
            let text = format!(
                "graph g(x: f32[1, 2, 3, 3]) -> (y) {{
                    const w4: f32[2, 4, 1, 1] = 0.5;
                    const w6: f32[2, 6, 1, 1] = 0.25;
                    a = Relu(x);
                    b = Neg(a);
                    ab = Concat({ab}, axis = 1);
                    c = Conv(Relu(ab), w4);
                    abc = Concat({abc}, axis = 1);
                    d = Conv(Relu(abc), w6);
                    y = Relu(Concat({abcd}, axis = 1));
                }}"
            );
            let plan = planned(
                target,
                &if first == "x" {
                    text.replace("Concat(a, ", "Concat(x, ")
                } else {
                    text
                },
            );
            let offset = |name: &str| {
                plan.tensors
                    .iter()
                    .find(|tensor| tensor.name == name)
                    .unwrap()
                    .offset
            };
            assert_eq!(
                [offset("ab"), offset("abc")],
                [last_concat(&plan).1.offset; 2],
                "{plan}"
            );
            assert_eq!(plan.copied_bytes, copied, "{plan}");
        }
    }
}

#[test]
fn the_callers_strides_are_kept() {
    let plan = planned(
        "vpu",
        "graph g(x: f32[1, 1, 2, 3] {strides = [64, 64, 32, 4]}) -> (y {strides = [40, 40, 20, 4]}) {
            y = MaxPool(x, kernel_shape = [1, 1]);
        }",
    );
    assert_eq!(
        reasons(&plan),
        ["y: MaxPool `y` cannot write the strides of the graph's output"]
    );
    assert_eq!(plan.tensors[plan.inputs[0]].strides, [64, 64, 32, 4]);
    assert_eq!(plan.tensors[plan.outputs[0]].strides, [40, 40, 20, 4]);
}

#[test]
fn a_chain_needs_room_for_two_tensors() {
    let plan = planned(
        "cpu",
        "graph g(x: f32[8]) -> (y) { y = Relu(Neg(Tanh(Abs(x)))); }",
    );
    assert_eq!(
        (plan.arena_bytes, plan.peak_live_bytes, plan.buffers.len()),
        (64, 64, 5)
    );
}

#[test]
fn unusual_graphs_are_planned() {
    let graphs = [
        "graph g() -> () {}",
        "graph g(x: f32[2] {scale = 2}, unused: i64[3]) -> (x, k) { const k = [1, 2]; }",
        "graph g(x: f32, e: f32[0]) -> (y, z) { y = Concat(e, Reshape(x, [1]), e, axis = 0); z = Concat(e, e, axis = 0); }",
        "graph g(x: f32[2, 3]) -> (y, s) { s = Shape(x); y = Reshape(Relu(x), Concat(Shape(x), [1], axis = 0)); }",
        "graph g(x: f32[1, 1, 2, 2] {scale = 2}) -> (y, i) { y, i = MaxPool(x, kernel_shape = [2, 1]); }",
        "graph g(c: bool, x: f32[2] {scale = 4}) -> (y) {
            y = If(c, then_branch = graph() -> (t) { t = Exp(x); }, else_branch = graph() -> (e) { e = Neg(x); });
        }",
        "graph g(x: f32[2]) -> (y) { y = a.F(x); } function a.F(x) -> (y) { y = Tanh(x); }",
    ];
    for text in graphs {
        let plan = planned("vpu", text);
        assert!(plan.to_svg().ends_with("</svg>\n") && !plan.to_svg().contains("NaN"));
    }
}

#[test]
fn a_run_notices_a_wrong_plan() {
    let graph = parsed(
        "graph g(x: f32[2, 2] {scale = 2}) -> (y) { y = Tanh(Concat(Relu(x), Neg(x), axis = 1)); }",
    );
    let right = Plan::of(&graph, &RULES, Some("mixed")).unwrap();
    let faults: [fn(&mut Plan); _] = [
        |plan| plan.tensors[2].offset = plan.tensors[1].offset,
        |plan| plan.tensors[2].strides[0] = 8,
        |plan| plan.tensors[3].scale = 4.0,
        |plan| plan.tensors[5].offset = plan.tensors[4].offset,
    ];
    assert!(runs_the_same(&graph, &right));
    for fault in faults {
        let mut wrong = right.clone();
        fault(&mut wrong);
        assert!(!runs_the_same(&graph, &wrong), "{wrong}");
    }
}

/// Concats on every axis, of values that may be in any order, with any factor, and used anywhere else.
fn random_graph(random: &mut Rng) -> String {
    const ORDERS: [&str; 4] = ["NCHW", "NCHW", "NHWC", "NHCW"];
    let shape: Vec<_> = (0..4).map(|_| random.usize(1..4)).collect();
    let mut input = |name| {
        format!(
            "{name}: f32{shape:?} {{layout = {}, scale = {}}}",
            ORDERS[random.usize(..4)],
            [1, 1, 2, 8][random.usize(..4)]
        )
    };
    let inputs = [input("v0"), input("v1")].join(", ");
    let (mut shapes, mut lines) = (
        vec![shape.clone(); 3],
        format!("const v2: f32{shape:?} = 0.75;\n"),
    );
    let mut latest = (1, vec![0]);
    for value in 3..random.usize(4..20) {
        let first = random.usize(value.saturating_sub(5)..value);
        let (axis, mut parts) = if random.bool() {
            latest.clone()
        } else {
            ([0, 1, 1, 2, 3][random.usize(..5)], vec![first])
        };
        let mut shape = shapes[first].clone();
        let call = match random.u8(..10) {
            0 => format!("MaxPool(v{first}, kernel_shape = [3, 3], pads = [1, 1, 1, 1])"),
            1 => format!(
                "Add(v{first}, v{})",
                random
                    .choice(
                        (0..value)
                            .filter(|&other| shapes[other] == shape)
                            .collect::<Vec<_>>()
                    )
                    .unwrap()
            ),
            2..6 if parts.iter().all(|&part| shapes[part][axis] < 12) => {
                shape = shapes[parts[0]].clone();
                let fits =
                    |&other: &usize| (0..4).all(|at| at == axis || shapes[other][at] == shape[at]);
                let fitting: Vec<_> = (0..value).filter(fits).collect();
                parts.extend((0..random.usize(..3)).map(|_| {
                    fitting[random.usize(fitting.len().saturating_sub(4)..fitting.len())]
                }));
                shape[axis] = parts.iter().map(|&part| shapes[part][axis]).sum();
                let names: Vec<_> = parts.iter().map(|part| format!("v{part}")).collect();
                latest = (axis, parts);
                format!("Concat({}, axis = {axis})", names.join(", "))
            }
            _ => format!(
                "{}(v{first})",
                ["Relu", "Neg", "Neg", "Abs", "Tanh"][random.usize(..5)]
            ),
        };
        lines += &format!("v{value} = {call};\n");
        shapes.push(shape);
    }
    let mut outputs = Vec::new();
    for value in 2..shapes.len() {
        if value + 1 == shapes.len() || random.u8(..5) == 0 {
            outputs.push(format!(
                "v{value} {{layout = {}}}",
                ORDERS[random.usize(..4)]
            ));
        }
    }
    format!(
        "graph g({inputs}) -> ({}) {{\n{lines}}}",
        outputs.join(", ")
    )
}

/// Checks, apart from the planner's own reasoning, that every operator gets a layout that it takes.
fn assert_needs_are_met(plan: &Plan) {
    for step in &plan.steps {
        let Action::Run { operator, .. } = &step.action else {
            continue;
        };
        let tensors = step
            .reads
            .iter()
            .chain(&step.writes)
            .map(|&tensor| &plan.tensors[tensor]);
        for Placement {
            layout,
            strides,
            shape,
            offset,
            ..
        } in tensors.filter(|tensor| tensor.offset.is_some())
        {
            let aligned = |axis: usize, bytes: usize| {
                strides[axis] % bytes == 0 && offset.unwrap() % bytes == 0
            };
            let dense_to = |count: usize| {
                let inner: Vec<_> = layout.outwards().take(count).collect();
                let dense = |index: usize| {
                    4 * inner[..index]
                        .iter()
                        .map(|&axis| shape[axis])
                        .product::<usize>()
                };
                (0..count)
                    .all(|index| shape[inner[index]] == 1 || strides[inner[index]] == dense(index))
            };
            let holds = match (&*plan.target, &**operator, &*layout.to_string()) {
                ("mixed", "Neg", _) => true,
                ("mixed", "Abs", order) => order == "NHWC" && aligned(3, 32) && dense_to(1),
                ("mixed", "MaxPool", "NCHW") => aligned(2, 16) && aligned(1, 64) && dense_to(1),
                ("mixed", "MaxPool", "NHCW") => {
                    aligned(1, 8) && (shape[2] == 1 || strides[2] == strides[1] * shape[1])
                }
                ("vpu", "MaxPool", "NCHW") => aligned(2, 16) && dense_to(1),
                ("vpu", "MaxPool", "NHCW") => aligned(1, 16) && dense_to(1),
                (_, "MaxPool", order) | ("mixed", "Tanh", order) => order == "NCHW" && dense_to(4),
                ("vpu", ..) | ("mixed", "Relu", _) => dense_to(1),
                _ => dense_to(4),
            };
            assert!(
                holds,
                "{operator} gets {layout} {strides:?} at {offset:?}\n{plan}"
            );
        }
    }
}

#[test]
fn random_graphs_run_from_their_arenas() {
    let (mut in_place, mut copied) = (0, 0);
    for seed in 0..400 {
        let text = random_graph(&mut Rng::with_seed(seed));
        for target in ["cpu", "vpu", "mixed"] {
            let plan = planned(target, &text);
            assert_needs_are_met(&plan);
            assert!(plan.peak_live_bytes <= plan.arena_bytes, "{plan}");
            for (index, a) in plan.buffers.iter().enumerate() {
                let is_apart = |b: &super::Buffer| {
                    a.last < b.first
                        || b.last < a.first
                        || a.offset + a.bytes <= b.offset
                        || b.offset + b.bytes <= a.offset
                };
                assert!(plan.buffers[..index].iter().all(is_apart), "{plan}");
            }
            for step in &plan.steps {
                match step.action {
                    Action::Concat { .. } => in_place += step.reads.len(),
                    Action::Copy { .. } => copied += 1,
                    _ => {}
                }
            }
        }
    }
    assert!(
        copied > 500 && in_place > copied + 500,
        "{copied} of {in_place}"
    );
}
