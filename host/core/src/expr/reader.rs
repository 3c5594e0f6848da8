//! Parses and checks the expressions of one file, and places what is wrong with them.

use super::{Expr, Findings, Types};
use crate::source::{Fault, Source};
use crate::template::Template;

pub(crate) struct Reader<'a> {
    pub source: &'a Source,
    pub warnings: Vec<Fault>,
}

impl Reader<'_> {
    pub fn template(&mut self, path: &[&str], text: &str, types: &Types) -> Result<Template, Fault> {
        let template = Template::parse(text).map_err(|why| self.source.fault(path, why))?;
        template.expressions().try_for_each(|expr| self.note(path, expr.check(types)))?;
        Ok(template)
    }

    pub fn expression(&mut self, path: &[&str], text: &str, types: &Types) -> Result<Expr, Fault> {
        let expr = Expr::parse(text).map_err(|why| self.source.fault(path, why))?;
        self.note(path, expr.check(types)).map(|()| expr)
    }

    pub fn condition(&mut self, path: &[&str], text: &str, types: &Types) -> Result<Expr, Fault> {
        let expr = Expr::parse(text).map_err(|why| self.source.fault(path, why))?;
        self.note(path, expr.check_condition(types)).map(|()| expr)
    }

    fn note(&mut self, path: &[&str], findings: Findings) -> Result<(), Fault> {
        self.warnings.extend(findings.warnings.into_iter().map(|why| self.source.fault(path, why)));
        findings.errors.into_iter().next().map_or(Ok(()), |why| Err(self.source.fault(path, why)))
    }
}
