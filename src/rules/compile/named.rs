//! Writing out named patterns.

use super::Compiler;
use super::clauses::Setting;
use super::patterns::Place;
use crate::error::{Result, Span, counted};
use crate::rules::program::{Pattern, Shape, Sort};
use crate::syntax::rules as ast;

impl<'a> Compiler<'a> {
    /// Finds the mistakes in a named pattern, whether or not a rule uses it.
    pub fn check_pattern(mut self, named: &'a ast::NamedPattern) -> Result<()> {
        self.is_approx = true;
        self.definition(named, Place::OPERAND)?;
        let mut parameters = named.parameters.iter();
        match parameters.find(|parameter| self.find(&parameter.text).is_none()) {
            Some(unused) => Err(self.error(
                &unused.span,
                format!("the pattern does not bind `{}`", unused.text),
            )),
            None => Ok(()),
        }
    }

    fn definition(&mut self, named: &'a ast::NamedPattern, place: Place) -> Result<Pattern> {
        let body = self.whole_pattern(&named.body, place)?;
        Ok(body.guarded(self.clauses(&named.clauses, Setting::default())?))
    }

    /// One use of a named pattern. Its own variables are private to this use.
    pub(super) fn named(
        &mut self,
        file: usize,
        named: &'a ast::NamedPattern,
        arguments: &'a [ast::Argument],
        span: &Span,
        place: Place,
    ) -> Result<Shape> {
        let is_positional =
            |argument: &ast::Argument| matches!(argument, ast::Argument::Positional(_));
        if arguments.len() != named.parameters.len() || !arguments.iter().all(is_positional) {
            let wanted = counted(named.parameters.len(), "argument");
            let message = format!(
                "the pattern `{}` takes {wanted}, by position",
                named.name.op
            );
            return Err(self.error(span, message));
        }
        self.inside(file, span, |compiler| {
            let arguments = arguments.iter().filter_map(ast::Argument::value);
            for (ast::Name { text, .. }, argument) in named.parameters.iter().zip(arguments) {
                let var = compiler.introduce(text, Sort::Any);
                compiler.scope.arguments.push((text, argument, var));
            }
            let pattern = compiler.definition(named, place)?;
            // Clauses work the parameters out, so only those need agree between members.
            if !named.clauses.is_empty() {
                let own = compiler.scope.names.iter().map(|&(_, var)| var);
                compiler.locals.extend(own);
            }
            Ok(pattern.shape)
        })
    }

    /// If a clause binds a parameter, the argument that its value has to match.
    pub(super) fn given(&mut self, name: &ast::Name, sort: Sort) -> Result<Option<Pattern>> {
        let is_attribute = sort == Sort::Number;
        let shape = self.argument(&name.text, Place { sort, is_attribute })?;
        let span = self.span(&name.span);
        Ok(shape.map(|shape| Pattern { shape, span }))
    }

    /// If the name is a parameter's: its argument, and the same value at every use.
    pub(super) fn argument(&mut self, name: &str, place: Place) -> Result<Option<Shape>> {
        let mut parameters = self.scope.arguments.iter();
        let Some(&(_, argument, var)) = parameters.find(|own| own.0 == name) else {
            return Ok(None);
        };
        let outer = self.scope.outer.take().unwrap_or_default();
        let inner = std::mem::replace(&mut self.scope, *outer);
        let pattern = self.whole_pattern(argument, place);
        let outer = std::mem::replace(&mut self.scope, inner);
        self.scope.outer = Some(Box::new(outer));
        let pattern = pattern?;
        self.variables[var.0].is_attribute |= place.is_attribute;
        let is_new = |mentioned: &&mut Vec<_>| argument.has_members() && !mentioned.contains(&var);
        if let Some(mentioned) = self.mentioned.as_mut().filter(is_new) {
            mentioned.push(var);
        }
        Ok(Some(match pattern.shape {
            Shape::Optional(..) => pattern.shape,
            _ => Shape::Bind(var, pattern.into()),
        }))
    }
}
