//! Reading and printing the `{layout = NHWC, ..}` after an input or an output.

use super::words::joined;
use crate::error::{Error, Result, Source, bail, ensure};
use crate::ir::{Order, Storage, Type};
use crate::syntax::graph::{Argument, Expr, Form};

const SETTINGS: [&str; 3] = ["layout", "strides", "scale"];

/// Adds the settings that are written to those that a value of type `ty` has.
pub fn read(
    settings: &[Argument],
    ty: &Type,
    is_input: bool,
    storage: &mut Storage,
    source: &Source,
) -> Result<()> {
    for Argument { name, value } in settings {
        let Some(name) = name.as_ref().filter(|name| SETTINGS.contains(&&*name.text)) else {
            let span = name.as_ref().map_or(&value.span, |name| &name.span);
            let error = source.error(
                span,
                "expected `layout = ..`, `strides = ..` or `scale = ..`",
            );
            return Err(error.suggesting(&source.text()[span.clone()], SETTINGS));
        };
        let was_given = match &*name.text {
            "layout" => order(value, ty).map(|order| storage.order.replace(order).is_some()),
            "strides" => {
                strides(value, ty).map(|strides| storage.strides.replace(strides).is_some())
            }
            _ if is_input => scale(value, ty).map(|scale| storage.scale.replace(scale).is_some()),
            _ => Err(Error::new(
                "only an input has a scale factor: outputs hold true values",
            )),
        };
        if was_given.map_err(|error| error.at(source, &value.span))? {
            return Err(source.error(&name.span, format!("`{}` is given twice", name.text)));
        }
    }
    Ok(())
}

fn order(value: &Expr, ty: &Type) -> Result<Order> {
    let Form::Name(name) = &value.form else {
        bail!("expected an order of dimensions, such as NHWC");
    };
    let order = Order::parse(&name.text)?;
    ensure!(
        ty.rank().is_none_or(|rank| rank == order.rank()),
        "{order} does not have the rank of {ty}"
    );
    Ok(order)
}

fn strides(value: &Expr, ty: &Type) -> Result<Vec<usize>> {
    let strides: Option<Vec<_>> = match &value.form {
        Form::List(items) => items.iter().map(unsigned).collect(),
        _ => None,
    };
    let strides = strides.filter(|strides| ty.rank().is_none_or(|rank| rank == strides.len()));
    strides.ok_or_else(|| Error::new(format!("expected a number of bytes for each axis of {ty}")))
}

fn scale(value: &Expr, ty: &Type) -> Result<f32> {
    ensure!(
        ty.dtype().is_some_and(|dtype| dtype.is_float()),
        "only floats have a scale factor, and this is {ty}"
    );
    let scale = unsigned(value).filter(|scale: &f32| scale.is_normal());
    scale.ok_or_else(|| Error::new("a scale factor must be positive and finite"))
}

fn unsigned<T: std::str::FromStr>(value: &Expr) -> Option<T> {
    match value.form {
        Form::Number(number) if !number.negative => number.digits.parse().ok(),
        _ => None,
    }
}

/// The settings in braces after a space, or nothing.
pub fn print(storage: Option<&Storage>) -> String {
    let Some(Storage {
        order,
        strides,
        scale,
    }) = storage
    else {
        return String::new();
    };
    let settings = [
        order.as_ref().map(|order| format!("layout = {order}")),
        strides
            .as_ref()
            .map(|strides| format!("strides = {strides:?}")),
        scale.map(|scale| format!("scale = {scale:?}")),
    ];
    format!(" {{{}}}", joined(settings.into_iter().flatten()))
}
