//! `rewrite IN`, the main command.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use clap::ArgGroup;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::interface::Interface;
use super::{FAILED, streams};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::disk;
use crate::formats::npz;
use crate::ir::DType;
use crate::optimizer::Optimizer;
use crate::report::Report;
use crate::rules::{RuleSet, Target};
use crate::verify;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("runs").args(["verify", "dtype"]).multiple(true))]
pub struct Optimize {
    /// A .onnx or .graph file, or - for standard input
    #[arg(value_name = "IN")]
    input: Option<PathBuf>,
    /// A .onnx or .graph file, or a .svg or .dot picture [default: graph text on standard output]
    #[arg(short, long, value_name = "OUT", value_parser = streams::model_path())]
    output: Option<PathBuf>,
    /// Evaluate before and after, and write nothing if the outputs differ
    #[arg(long)]
    verify: bool,
    /// The inputs for --verify and for the trial run of --dtype, by name [default: seeded random ones]
    #[arg(long, value_name = "IN.npz", requires = "runs")]
    inputs: Option<PathBuf>,
    /// Show each change and its rules; given a rule's name, say why it did not apply
    #[arg(long, value_name = "RULE")]
    explain: Option<Option<String>>,
    /// Also write the summary, the changes and any explanation as .json, or as an .html page
    #[arg(long, value_name = "FILE", value_parser = streams::ending_in(&["json", "html"]))]
    report: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    options: Options,
}

/// How to optimize.
#[derive(clap::Args)]
#[command(next_help_heading = "Optimization")]
pub struct Options {
    /// The target, which decides the operators available and their costs [default: onnx]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Leave out a rule, a built-in file such as std.pooling, or fold
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,
    /// Leave out the approx rules, which may round differently
    #[arg(long)]
    exact: bool,
    /// Write the best result even if the target lacks some of its nodes; the report lists them
    #[arg(long)]
    partial: bool,
    /// Move the model to this opset, down as far as 11, and use its newer operators; N may be the model's own
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Halve the weights and the arithmetic, but for what would overflow or lose too much
    #[arg(
        long,
        value_name = "TYPE",
        conflicts_with = "exact",
        ignore_case = true
    )]
    #[arg(value_parser = PossibleValuesParser::new([PossibleValue::new("f16").aliases(["fp16", "float16"])]).map(|_| DType::F16))]
    dtype: Option<DType>,
    /// Multiply the limits of the search
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    effort: u16,
    #[command(flatten)]
    interface: Interface,
}

impl Options {
    pub fn optimizer(&self, rules: &RuleSet) -> Optimizer {
        let mut optimizer = Optimizer::new(rules)
            .exact(self.exact)
            .partial(self.partial)
            .effort(self.effort.into());
        optimizer = self
            .target
            .iter()
            .fold(optimizer, |optimizer, name| optimizer.target(name));
        optimizer = self
            .skip
            .iter()
            .fold(optimizer, |optimizer, name| optimizer.skip(name));
        optimizer = self.opset.into_iter().fold(optimizer, Optimizer::opset);
        optimizer = self.dtype.into_iter().fold(optimizer, Optimizer::dtype);
        self.interface.given_to(optimizer)
    }
}

impl Optimize {
    pub fn run(mut self, rules: &RuleSet) -> Result<u8> {
        // In `rewrite --explain model.onnx`, the model is not the name of a rule.
        let input = self
            .input
            .take()
            .or_else(|| self.explain.as_mut()?.take().map(PathBuf::from));
        let input = input.ok_or_else(|| {
            Error::new("no model is given").with_help("try `rewrite model.onnx -o out.onnx`")
        })?;
        let mut optimizer = self.options.optimizer(rules);
        if let Some(Some(rule)) = &self.explain {
            optimizer = optimizer.explain(rule);
        }
        let bar = progress_bar(self.quiet);
        let steps = bar.clone();
        optimizer = optimizer.progress(Arc::new(move |done, most| {
            steps.set_length(most as u64);
            steps.set_position(done as u64);
        }));

        let graph = thread::scope(|scope| {
            // The target is compiled meanwhile, or else when it is needed.
            let target = self.options.target.as_deref().unwrap_or(Target::FREER);
            let _ = thread::Builder::new()
                .spawn_scoped(scope, || rules.targets().get(target).is_some());
            streams::read_model(&input, rules.registry())
        })?;
        let inputs = self.inputs.as_deref().map(npz::load).transpose()?;
        for (name, value) in inputs
            .iter()
            .flatten()
            .filter(|_| self.options.dtype.is_some())
        {
            optimizer = optimizer.sample(name, value.clone());
        }
        let original = self.verify.then(|| graph.clone());
        let (graph, report) = optimizer.run(graph)?;
        let verify = |original| verify::verify(&optimizer, &original, (&graph, &report), inputs);
        let verified = match original.map(verify).transpose() {
            Err(mismatch) if mismatch.kind() == ErrorKind::Mismatch => {
                bar.finish_and_clear();
                streams::report(&mismatch);
                return Ok(FAILED);
            }
            verified => verified?,
        };
        if self.output.is_none() {
            bar.finish_and_clear();
        }
        streams::write_model(&graph, self.output.as_deref(), rules.registry())?;
        bar.finish_and_clear();
        self.tell(&input, &report)?;
        if let Some(verified) = verified {
            if !self.quiet {
                streams::tell(&verified.to_string());
            }
            for omission in &verified.omissions {
                streams::tell(omission);
            }
        }
        Ok(0)
    }

    fn tell(&self, input: &Path, report: &Report) -> Result<()> {
        if let Some(path) = &self.report {
            let model = input.file_name().unwrap_or_default().to_string_lossy();
            let contents = match streams::has_extension(path, "html") {
                true => report.to_html(&model),
                false => streams::json(report)?,
            };
            disk::replace(path, &contents.into_bytes().into())?;
        }
        if self.explain == Some(None) {
            report
                .changes
                .iter()
                .for_each(|change| streams::tell(&format!("{change}\n")));
        }
        if let Some(explanation) = &report.explanation {
            streams::tell(&format!("{}\n", explanation.render(streams::has_colour())));
        }
        if !self.quiet {
            streams::tell(&report.to_string());
        }
        Ok(())
    }
}

/// A bar that appears on a terminal once the run has taken a second.
fn progress_bar(is_quiet: bool) -> ProgressBar {
    let bar = ProgressBar::hidden().with_finish(indicatif::ProgressFinish::AndClear);
    if !is_quiet && !ProgressDrawTarget::stderr().is_hidden() {
        let waiting = bar.downgrade();
        thread::spawn(move || {
            thread::sleep(Duration::from_secs(1));
            if let Some(bar) = waiting.upgrade().filter(|bar| !bar.is_finished()) {
                let style = ProgressStyle::with_template("{spinner} optimizing {bar:30} {elapsed}");
                bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(100));
            }
        });
    }
    bar
}
