// The C interface of tensor-rewrite, an optimizer for neural-network graphs. It is C99 and C++11.
//
// Errors. A function that returns `trw_error *` gives NULL on success. It writes its results, which
// are its last parameters, only then. A pointer may be NULL only where its comment says so, or if it
// is a list of no items. Any other NULL is an error, and so are an unknown constant, bad UTF-8, a
// list that is not aligned, and a size that does not fit its shape. A call that fails changes nothing.
//
// Ownership. A result of the type `T **` is yours: give it to its `_free` function, which also takes
// NULL. Free these in any order, since each keeps what it needs of the others. A result of the type
// `const T **` is part of the object that gave it, and lasts as long. Never write to a struct that the
// library has made. Arguments are copied, but for lent bytes and callbacks.
//
// Threads. Any thread may use or free any object. Threads may share an object for as long as they
// pass it only as `const`. There is nothing to initialize.
//
// Versions. A struct that you fill keeps its layout. The others are reached only through pointers, and
// may gain fields at their end. Each set of constants may grow.

#ifndef TENSOR_REWRITE_H
#define TENSOR_REWRITE_H

// Generated from c/src by `UPDATE_DOCS=1 cargo test -p tensor-rewrite-c`.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRW_VERSION "0.1.0"
#define TRW_VERSION_MAJOR 0
#define TRW_VERSION_MINOR 1

// Builds a graph a node at a time. It checks each, and one that it refuses leaves the graph as it
// was. The values that it gives are its own, and have their inferred types.
typedef struct trw_builder trw_builder;

// A token that ends the runs of the optimizers which were given it. It stays cancelled.
typedef struct trw_cancellation trw_cancellation;

// A model, which never changes. It knows the operators that its rules declare.
typedef struct trw_graph trw_graph;

// Finds the cheapest graph that its rules show to be equal to the one given. Its settings are those
// of the `rewrite` command. It is `trw_optimize` that refuses one which the rules or the graph do
// not allow, such as an unknown target.
typedef struct trw_optimizer trw_optimizer;

// Compiled rules, with the operators and targets that they declare. Load them once for all graphs.
typedef struct trw_rules trw_rules;

// Text with its length in bytes, since a name in a model may hold a NUL.
//
// It is UTF-8, but for paths on Unix and the strings in attributes and tensors. In the library's
// strings `data` is never NULL, and a NUL follows the last byte. Yours need no NUL.
typedef struct trw_string {
    const char *data;
    size_t size;
} trw_string;

// Bytes that are yours.
typedef struct trw_bytes {
    // A NUL follows the last, so text can be printed as it is.
    const char *data;
    size_t size;
} trw_bytes;

// What sort of failure an error is.
typedef int32_t trw_code;
// None of the others.
#define TRW_CODE_OTHER 1
// A file could not be read or written.
#define TRW_CODE_IO 2
// A rule file has a mistake.
#define TRW_CODE_RULES 3
// A model cannot be read or built.
#define TRW_CODE_MODEL 4
// An argument or a setting is bad.
#define TRW_CODE_ARGUMENT 5
// The target, the opset or the format lacks something.
#define TRW_CODE_UNSUPPORTED 6
// Running a graph failed.
#define TRW_CODE_EVALUATION 7
// Two graphs give different results.
#define TRW_CODE_MISMATCH 8
// A `trw_cancellation` ended the run.
#define TRW_CODE_CANCELLED 9
// A fault in the library: a Rust panic, which is also printed to stderr. Only free the objects
// that the call was given.
#define TRW_CODE_INTERNAL 10

// What went wrong, and where.
typedef struct trw_error {
    trw_code code;
    // What to show to a person: each mistake with its source line, as the command prints it.
    struct trw_string diagnostic;
    // The cause, in one line. This and the next four describe the first mistake.
    struct trw_string message;
    // A suggested fix, or empty.
    struct trw_string help;
    // The path or the name of the text that has the mistake, or empty.
    struct trw_string file;
    // Counted from 1, or 0 if the mistake is in no text.
    size_t line;
    size_t column;
    // Each mistake by itself, with no list of its own. Only rule files can have more than one.
    const struct trw_error *const *mistakes;
    size_t mistake_count;
} trw_error;

// Where some rules come from.
typedef int32_t trw_source_kind;
// Every built-in rule.
#define TRW_SOURCE_KIND_STANDARD 1
// `name` is a rule file, a folder of them, or a built-in file such as `std.pooling`.
#define TRW_SOURCE_KIND_PATH 2
// `text` has the rules, and `name` stands for its path in messages and for `use`.
#define TRW_SOURCE_KIND_TEXT 3

// Some rules to load.
typedef struct trw_source {
    trw_source_kind kind;
    struct trw_string name;
    struct trw_string text;
} trw_source;

// Lends the library the bytes of one call, so that it does not copy them. They need no alignment,
// and must stay unchanged until they are released.
typedef struct trw_loan {
    // Is called exactly once: when the last object that holds the bytes is freed, on the thread that
    // frees it, or before the call returns if it fails or nothing holds them. It must not throw. It
    // may be NULL, if the bytes outlive every object.
    void (*release)(void *context);
    void *context;
} trw_loan;

// What sort of thing a value is.
typedef int32_t trw_type_kind;
#define TRW_TYPE_KIND_UNKNOWN 0
#define TRW_TYPE_KIND_TENSOR 1
#define TRW_TYPE_KIND_SPARSE 2
#define TRW_TYPE_KIND_SEQUENCE 3
#define TRW_TYPE_KIND_OPTIONAL 4
#define TRW_TYPE_KIND_MAP 5
#define TRW_TYPE_KIND_OPAQUE 6

// The type of a tensor's elements. The numbers are ONNX's.
typedef int32_t trw_dtype;
#define TRW_DTYPE_UNKNOWN 0
#define TRW_DTYPE_F32 1
#define TRW_DTYPE_U8 2
#define TRW_DTYPE_I8 3
#define TRW_DTYPE_U16 4
#define TRW_DTYPE_I16 5
#define TRW_DTYPE_I32 6
#define TRW_DTYPE_I64 7
#define TRW_DTYPE_STRING 8
#define TRW_DTYPE_BOOL 9
#define TRW_DTYPE_F16 10
#define TRW_DTYPE_F64 11
#define TRW_DTYPE_U32 12
#define TRW_DTYPE_U64 13
#define TRW_DTYPE_C64 14
#define TRW_DTYPE_C128 15
#define TRW_DTYPE_BF16 16
#define TRW_DTYPE_F8E4M3FN 17
#define TRW_DTYPE_F8E4M3FNUZ 18
#define TRW_DTYPE_F8E5M2 19
#define TRW_DTYPE_F8E5M2FNUZ 20
#define TRW_DTYPE_U4 21
#define TRW_DTYPE_I4 22
#define TRW_DTYPE_F4E2M1 23
#define TRW_DTYPE_F8E8M0 24
#define TRW_DTYPE_U2 25
#define TRW_DTYPE_I2 26
#define TRW_DTYPE_F6E2M3 27
#define TRW_DTYPE_F6E3M2 28

// The extent of one axis: a number, a symbol, or unknown.
typedef struct trw_dim {
    // -1 unless it is a number.
    int64_t extent;
    // Empty for a number and for an unknown. Yours is a name, and the library's may also be a formula
    // of names, such as `2*n`. Axes with the same symbol are equally long.
    struct trw_string symbol;
} trw_dim;

// What is known of a value's type.
typedef struct trw_type {
    trw_type_kind kind;
    // Of a tensor's elements, or of a map's keys.
    trw_dtype dtype;
    // Whether it is a tensor of known rank. If not, `rank` is 0.
    bool has_shape;
    const struct trw_dim *shape;
    size_t rank;
    // What a sequence, an optional or a map holds. Otherwise NULL.
    const struct trw_type *item;
    // As graph text has it: `f32[n, 3]`.
    struct trw_string text;
} trw_type;

// An array of elements in row-major order.
typedef struct trw_tensor {
    trw_dtype dtype;
    const int64_t *shape;
    size_t rank;
    // Little-endian and packed, as in ONNX's `raw_data`. A weight from an ONNX model is left where it
    // lies there, so it may not be aligned. In a tensor of strings, which only the library can make,
    // each element is a `trw_string`.
    const void *data;
    // In bytes.
    size_t size;
} trw_tensor;

// An input, a constant or a node's result. Within one graph, each has one address.
typedef struct trw_value {
    // A number that no other value of the graph has. Optimizing gives other numbers.
    size_t id;
    // Only those of a model's inputs and outputs are sure to tell values apart.
    struct trw_string name;
    const struct trw_type *type;
    // The contents of a constant, such as a weight. Otherwise NULL.
    const struct trw_tensor *constant;
    // What an input holds when it is not given, or NULL.
    const struct trw_tensor *default_value;
} trw_value;

// Which field holds an attribute's value. Those below 100 are ONNX's numbers.
typedef int32_t trw_attribute_kind;
#define TRW_ATTRIBUTE_KIND_FLOAT 1
// Also an element type, as a `trw_dtype`.
#define TRW_ATTRIBUTE_KIND_INT 2
#define TRW_ATTRIBUTE_KIND_STRING 3
#define TRW_ATTRIBUTE_KIND_TENSOR 4
#define TRW_ATTRIBUTE_KIND_GRAPH 5
#define TRW_ATTRIBUTE_KIND_FLOATS 6
#define TRW_ATTRIBUTE_KIND_INTS 7
#define TRW_ATTRIBUTE_KIND_STRINGS 8
// Inside a local function, the caller's attribute whose name is `s`.
#define TRW_ATTRIBUTE_KIND_REFERENCE 100
// Any other kind. `s` is its encoded ONNX `AttributeProto`, if it has one.
#define TRW_ATTRIBUTE_KIND_ENCODED 101

// A named setting of a node. Only the fields of its kind count.
typedef struct trw_attribute {
    struct trw_string name;
    trw_attribute_kind kind;
    float f;
    int64_t i;
    struct trw_string s;
    const struct trw_tensor *tensor;
    const struct trw_block *graph;
    const float *floats;
    const int64_t *ints;
    const struct trw_string *strings;
    // Of `floats`, `ints` or `strings`.
    size_t count;
} trw_attribute;

// One use of an operator.
//
// Operands and attributes have the names and positions of the newest ONNX opset, however the model
// stores them. As far as is provable, defaults are filled in, axes are non-negative, and `auto_pad`
// is resolved to `pads`. A call that means something else in its own opset gets none of that.
typedef struct trw_node {
    // May be empty.
    struct trw_string name;
    // The operator, with its domain unless it is standard: `Relu`, `acme.Dense`.
    struct trw_string op;
    // The version of the standard operator set that the node is written for.
    int64_t opset;
    // Up to the last that is given. An optional one that is left out is NULL.
    const struct trw_value *const *operands;
    size_t operand_count;
    const struct trw_attribute *attributes;
    size_t attribute_count;
    // An optional one that is not asked for is NULL.
    const struct trw_value *const *results;
    size_t result_count;
} trw_node;

// Nodes with their inputs and outputs: a whole model, a subgraph, or the body of a function.
typedef struct trw_block {
    // A subgraph may also read the values around it.
    const struct trw_value *const *inputs;
    size_t input_count;
    // Each comes after those whose results it reads. A constant has none.
    const struct trw_node *const *nodes;
    size_t node_count;
    // Each is a node's result, an input or a constant.
    const struct trw_value *const *outputs;
    size_t output_count;
} trw_block;

// Prices a node, given what the target would charge. The node lasts only until it returns.
//
// A cost is rounded down, and is at least 0. Infinity keeps the node out wherever there is another
// way. Dynamic extents read as their stand-ins, and a weight that is yet to be folded has only its
// type. It runs on the thread that calls `trw_optimize` or `trw_verify`, must give equal nodes equal
// costs, and must not throw.
typedef double (*trw_cost_model)(void *context, const struct trw_node *node, double usual);

// What an optimization did.
typedef struct trw_report {
    // The table that the command prints.
    struct trw_string summary;
    // What became of the rule that was to be explained, or empty.
    struct trw_string explanation;
    // All of it, as `--report` writes it.
    struct trw_string json;
    // Those of subgraphs and functions are included.
    size_t operators_before;
    size_t operators_after;
    // `UINT64_MAX` stands for an infinite cost.
    uint64_t cost_before;
    uint64_t cost_after;
    // The nodes of the result that the target lacks. Only a partial result has any.
    size_t unsupported_count;
} trw_report;

// What to give a model for one of its inputs.
typedef struct trw_input {
    struct trw_string name;
    struct trw_tensor tensor;
} trw_input;

// A model at a glance.
typedef struct trw_inspection {
    // What `rewrite inspect` prints, without and with `--json`.
    struct trw_string summary;
    struct trw_string json;
    // Those of subgraphs and functions are included.
    size_t operators;
    // Of the constants, and of the inputs' defaults.
    uint64_t weight_bytes;
    // `UINT64_MAX` stands for an infinite cost.
    uint64_t cost;
} trw_inspection;

// What a step does.
typedef int32_t trw_action;
// Something that only the JSON describes.
#define TRW_ACTION_OTHER 0
// Runs a node.
#define TRW_ACTION_RUN 1
// Nothing: the inputs of this concat already lie inside its output.
#define TRW_ACTION_CONCAT 2
// Copies an input of a concat into its output.
#define TRW_ACTION_COPY 3
// Copies a tensor to another order or other strides, and multiplies it by any change of scale.
#define TRW_ACTION_CONVERT 4

// One thing to do.
typedef struct trw_step {
    trw_action action;
    // For a run or a concat, an index into the `nodes` of the main block. Otherwise `SIZE_MAX`.
    size_t node;
    // Indices into the plan's `tensors`. A node reads its operands as the model stores them, and
    // then what its subgraphs read, so match them to a `trw_node`'s by `value_id`.
    const size_t *reads;
    size_t read_count;
    const size_t *writes;
    size_t write_count;
} trw_step;

// A value in one order, with one scale factor, at one place.
typedef struct trw_placement {
    // The value's name, which its copies have too. One is made up for a value that has none.
    struct trw_string name;
    // The `id` of the `trw_value`.
    size_t value_id;
    trw_dtype dtype;
    // In the graph's order of axes.
    const int64_t *shape;
    // The bytes between neighbours along each axis of `shape`.
    const size_t *strides;
    // The axes as they lie in memory, outermost first.
    const size_t *order;
    // The length of those three.
    size_t rank;
    // What is stored is the true value times this.
    float scale;
    // A constant is not in the arena, and its `buffer` and `offset` are `SIZE_MAX`. Its value has the
    // true elements in row-major order, and it is for you to store them as this says.
    bool is_constant;
    // An index into the plan's `buffers`.
    size_t buffer;
    // Of the first element, in bytes from the start of the arena.
    size_t offset;
} trw_placement;

// A part of the arena, and the steps during which it is in use.
typedef struct trw_buffer {
    // The tensor that fills it, as an index into the plan's `tensors`.
    size_t tensor;
    size_t offset;
    // With any padding.
    size_t bytes;
    size_t first_step;
    // It is included.
    size_t last_step;
} trw_buffer;

// Where each tensor of a graph lies, and the steps that compute them.
typedef struct trw_plan {
    // The size of the arena, which holds every tensor but the constants.
    size_t arena_bytes;
    // What the arena's address must be a multiple of.
    size_t alignment;
    // What to do, in order.
    const struct trw_step *const *steps;
    size_t step_count;
    // Each form in which a value is held.
    const struct trw_placement *const *tensors;
    size_t tensor_count;
    // A concat shares one with its inputs.
    const struct trw_buffer *const *buffers;
    size_t buffer_count;
    // The graph's inputs and outputs, as indices into `tensors`.
    const size_t *inputs;
    size_t input_count;
    const size_t *outputs;
    size_t output_count;
    // What `rewrite plan` prints, without and with `--json`.
    struct trw_string table;
    struct trw_string json;
} trw_plan;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library that is linked. `TRW_VERSION` is that of the header.
const char *trw_version(void);

// A C string as a `trw_string`, which points into it. NULL is empty.
struct trw_string trw_str(const char *text);

void trw_bytes_free(struct trw_bytes *bytes);

void trw_error_free(struct trw_error *error);

// Reads, checks and compiles rules. The built-in operators and targets are always among them.
struct trw_error *trw_rules_load(const struct trw_source *sources,
                                 size_t source_count,
                                 struct trw_rules **rules);

// What the files say that is allowed, and yet cannot be what was meant. Each warning is one of the
// `mistakes`. It is NULL if there are none.
struct trw_error *trw_rules_warnings(const struct trw_rules *rules, const struct trw_error **warnings);

void trw_rules_free(struct trw_rules *rules);

// Reads a `.onnx` or `.graph` file. Its weights are mapped, not read, so nothing may write into its
// files while this graph or one made from it is alive. `trw_graph_save` may replace them.
struct trw_error *trw_graph_load(const struct trw_rules *rules,
                                 struct trw_string path,
                                 struct trw_graph **graph);

// Reads ONNX or graph text that has no data file beside it. If `loan` is NULL, the bytes are copied.
struct trw_error *trw_graph_from_bytes(const struct trw_rules *rules,
                                       const void *data,
                                       size_t size,
                                       const struct trw_loan *loan,
                                       struct trw_graph **graph);

// The model's inputs, nodes and outputs.
struct trw_error *trw_graph_main(const struct trw_graph *graph, const struct trw_block **block);

// The body of the model's local function that a node's `op` names, or NULL if there is none.
struct trw_error *trw_graph_function(const struct trw_graph *graph,
                                     struct trw_string op,
                                     const struct trw_block **block);

// Writes the format that the extension names: `.onnx`, `.graph`, `.svg` or `.dot`. If that fails, the
// files that were there stay whole.
struct trw_error *trw_graph_save(const struct trw_graph *graph, struct trw_string path);

// The ONNX model with its weights inside, which must come to less than 2 GiB. Declared operators
// become local functions.
struct trw_error *trw_graph_to_onnx(const struct trw_graph *graph, struct trw_bytes **onnx);

// The graph text, without the elements of large weights.
struct trw_error *trw_graph_to_text(const struct trw_graph *graph, struct trw_bytes **text);

void trw_graph_free(struct trw_graph *graph);

// Starts a graph for a version of ONNX's operator set, which limits what rules may write too.
struct trw_error *trw_builder_new(const struct trw_rules *rules, int64_t opset, struct trw_builder **builder);

// Adds an input.
struct trw_error *trw_builder_input(struct trw_builder *builder,
                                    struct trw_string name,
                                    trw_dtype dtype,
                                    const struct trw_dim *shape,
                                    size_t rank,
                                    const struct trw_value **value);

// Adds a constant, such as a weight, whose name may be empty. If `loan` is NULL, its elements are
// copied. If not, the builder and its graph hold them, as does a result that has them unchanged.
struct trw_error *trw_builder_constant(struct trw_builder *builder,
                                       struct trw_string name,
                                       const struct trw_tensor *tensor,
                                       const struct trw_loan *loan,
                                       const struct trw_value **value);

// Adds a node of an ONNX operator, or of one that the rules declare, and writes `result_count` values
// to `results`. Operands and attributes have the names and positions of the newest opset, and an
// operand that is left out is NULL. A model with subgraphs must come from text or ONNX.
struct trw_error *trw_builder_node(struct trw_builder *builder,
                                   struct trw_string op,
                                   const struct trw_value *const *operands,
                                   size_t operand_count,
                                   const struct trw_attribute *attributes,
                                   size_t attribute_count,
                                   const struct trw_value **results,
                                   size_t result_count);

// Makes a value an output.
struct trw_error *trw_builder_output(struct trw_builder *builder,
                                     struct trw_string name,
                                     const struct trw_value *value);

// Gives the graph. The builder takes nothing more, and must still be freed.
struct trw_error *trw_builder_finish(struct trw_builder *builder, struct trw_graph **graph);

void trw_builder_free(struct trw_builder *builder);

// An optimizer for the target that a graph names, or else for `onnx`.
struct trw_error *trw_optimizer_new(const struct trw_rules *rules, struct trw_optimizer **optimizer);

// Chooses the target, which decides the operators available and their costs.
struct trw_error *trw_optimizer_target(struct trw_optimizer *optimizer, struct trw_string name);

// Leaves out one more rule, a built-in file such as `std.pooling`, or `fold`.
struct trw_error *trw_optimizer_skip(struct trw_optimizer *optimizer, struct trw_string name);

// Leaves out the `approx` rules, which may round differently.
struct trw_error *trw_optimizer_exact(struct trw_optimizer *optimizer, bool is_exact);

// Gives the best result even if the target lacks some of its nodes, which is otherwise an error.
struct trw_error *trw_optimizer_partial(struct trw_optimizer *optimizer, bool is_partial);

// Moves the graph to an opset, up or down as far as 11, and lets rules bring in its newer operators.
struct trw_error *trw_optimizer_opset(struct trw_optimizer *optimizer, int64_t opset);

// Converts the weights and the arithmetic from `f32` to `TRW_DTYPE_F16`, which is the only choice.
// The inputs and outputs keep their types, and what would overflow or lose too much stays in `f32`.
struct trw_error *trw_optimizer_dtype(struct trw_optimizer *optimizer, trw_dtype dtype);

// Gives a typical value of an input, for the trial run of that conversion. Unless any is given, all
// are made up.
struct trw_error *trw_optimizer_sample(struct trw_optimizer *optimizer,
                                       struct trw_string name,
                                       const struct trw_tensor *tensor);

// Fixes a named dimension.
struct trw_error *trw_optimizer_dim(struct trw_optimizer *optimizer, struct trw_string name, int64_t extent);

// Fixes the shape of an input.
struct trw_error *trw_optimizer_input_shape(struct trw_optimizer *optimizer,
                                            struct trw_string name,
                                            const int64_t *shape,
                                            size_t rank);

// Fixes the value of an input, which is then no input any more. Numbers take the input's element
// type, if it holds them. Where its shape is fixed, one number fills it and a flat list takes it.
struct trw_error *trw_optimizer_value(struct trw_optimizer *optimizer,
                                      struct trw_string name,
                                      const struct trw_tensor *tensor);

// Treats the initializers that are also inputs as constants, which no caller can replace.
struct trw_error *trw_optimizer_freeze(struct trw_optimizer *optimizer, bool freezes);

// Cuts the model after one more value. Those that are kept are its only outputs, in the order given,
// and the inputs that they do not need go.
struct trw_error *trw_optimizer_keep(struct trw_optimizer *optimizer, struct trw_string name);

// Cuts the model before one more value, which becomes an input. The inputs that are then unused go.
struct trw_error *trw_optimizer_start_from(struct trw_optimizer *optimizer, struct trw_string name);

// Multiplies the limits of the search. The default is 1, and the most is 1,000.
struct trw_error *trw_optimizer_effort(struct trw_optimizer *optimizer, size_t effort);

// Asks the report to say what became of one rule at the nodes closest to matching it.
struct trw_error *trw_optimizer_explain(struct trw_optimizer *optimizer, struct trw_string rule);

// Has `cost` price each node that could be chosen. It gets `context`, which may be NULL.
struct trw_error *trw_optimizer_cost_model(struct trw_optimizer *optimizer,
                                           trw_cost_model cost,
                                           void *context);

// Lets this token end the optimizer's runs.
struct trw_error *trw_optimizer_cancellation(struct trw_optimizer *optimizer,
                                             const struct trw_cancellation *token);

// Gives the optimized graph, and leaves `graph` as it is. `report` may be NULL.
struct trw_error *trw_optimize(const struct trw_optimizer *optimizer,
                               const struct trw_graph *graph,
                               struct trw_graph **result,
                               struct trw_report **report);

void trw_optimizer_free(struct trw_optimizer *optimizer);

void trw_report_free(struct trw_report *report);

struct trw_error *trw_cancellation_new(struct trw_cancellation **token);

// Asks the runs to end with `TRW_CODE_CANCELLED`, and does not wait for them.
struct trw_error *trw_cancellation_cancel(const struct trw_cancellation *token);

void trw_cancellation_free(struct trw_cancellation *token);

// Runs `original`, and the `result` that `trw_optimize` made of it with this optimizer and this report,
// on the same inputs. If none are given, they are made up. `summary` gets what `--verify` prints.
//
// If an output differs by more than rounding, the error has `TRW_CODE_MISMATCH`, and its `help` names
// the rule responsible. Any other code means that they could not be compared.
struct trw_error *trw_verify(const struct trw_optimizer *optimizer,
                             const struct trw_graph *original,
                             const struct trw_graph *result,
                             const struct trw_report *report,
                             const struct trw_input *inputs,
                             size_t input_count,
                             struct trw_bytes **summary);

// Inspects a graph as it stands, with the costs of a target. If `target` is empty, it is the one that
// the graph was optimized for, or else `onnx`.
struct trw_error *trw_inspection_new(const struct trw_rules *rules,
                                     const struct trw_graph *graph,
                                     struct trw_string target,
                                     struct trw_inspection **inspection);

void trw_inspection_free(struct trw_inspection *inspection);

// Plans a graph, whose shapes must be static, as it stands. If `target` is empty, it is the one that
// the graph was optimized for, or else `onnx`.
struct trw_error *trw_plan_new(const struct trw_rules *rules,
                               const struct trw_graph *graph,
                               struct trw_string target,
                               struct trw_plan **plan);

void trw_plan_free(struct trw_plan *plan);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSOR_REWRITE_H */
