//! What only Rust can test. `tests/run` tests the installed library from C and C++.

use std::ffi::c_void;
use std::path::Path;
use std::{env, fs, ptr};

use tensor_rewrite::DType;

use crate::error::{trw_code, trw_error_free};
use crate::graph::{trw_graph_free, trw_graph_from_bytes};
use crate::optimizer::{
    trw_optimize, trw_optimizer_cost_model, trw_optimizer_free, trw_optimizer_new,
};
use crate::rules::{trw_rules_free, trw_rules_load};
use crate::walk::trw_node;

fn header() -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    config.after_includes = Some(format!(
        "\n#define TRW_VERSION {:?}\n#define TRW_VERSION_MAJOR {}\n#define TRW_VERSION_MINOR {}",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
    ));
    let builder = cbindgen::Builder::new().with_config(config);
    let bindings = builder.with_src(folder.join("src/lib.rs")).generate();
    let mut text = Vec::new();
    bindings.unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn the_header_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("include/tensor_rewrite.h");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, header()).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap().replace("\r\n", "\n") == header(),
        "the header is out of date: run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn each_element_type_has_its_constant() {
    let header = header();
    let dtypes = Vec::from_iter((0..1000).filter_map(DType::from_code));
    for dtype in &dtypes {
        let name = dtype.name().to_uppercase();
        let line = format!("#define TRW_DTYPE_{name} {}\n", dtype.code());
        assert!(header.contains(&line), "the header lacks {line}");
    }
    let others = ["TRW_DTYPE_UNKNOWN"].len();
    assert_eq!(
        header.matches("#define TRW_DTYPE_").count(),
        dtypes.len() + others
    );
}

#[test]
fn a_panic_in_a_run_becomes_an_error() {
    extern "C-unwind" fn cost(_: *mut c_void, _: *const trw_node, _: f64) -> f64 {
        panic!("no price");
    }
    let text = "graph g(x: f32[2]) -> (y) { y = Relu(x); }";
    let (mut rules, mut optimizer) = (ptr::null_mut(), ptr::null_mut());
    let (mut graph, mut result) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: these are the calls that C would make.
    unsafe {
        let (data, size) = (text.as_ptr().cast(), text.len());
        let errors = [
            trw_rules_load(ptr::null(), 0, Some(&mut rules)),
            trw_graph_from_bytes(rules.as_ref(), data, size, None, Some(&mut graph)),
            trw_optimizer_new(rules.as_ref(), Some(&mut optimizer)),
            trw_optimizer_cost_model(optimizer.as_mut(), Some(cost), ptr::null_mut()),
        ];
        assert!(errors.iter().all(|error| error.is_null()));

        let error = trw_optimize(optimizer.as_ref(), graph.as_ref(), Some(&mut result), None);
        let caught = error.as_ref().expect("an error");
        assert_eq!(caught.code, trw_code::INTERNAL);
        assert_eq!(
            caught.message.text("").ok(),
            Some("internal error: no price")
        );
        assert!(result.is_null());

        trw_error_free(error);
        trw_graph_free(Some(Box::from_raw(graph)));
        trw_optimizer_free(Some(Box::from_raw(optimizer)));
        trw_rules_free(Some(Box::from_raw(rules)));
    }
}
