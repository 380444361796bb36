//! A parsed header's declarations, by name.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail};
use clang::{Entity, EntityKind, EntityVisitResult, Index, TranslationUnit, diagnostic::Severity};

use crate::rules::Rules;

pub fn parse<'i>(index: &'i Index, include: &Path, rules: &Rules) -> Result<TranslationUnit<'i>> {
    let path = include.join(rules.header);
    let include_flag = format!("-I{}", include.display());
    let flags = [&["-xc++", "-fparse-all-comments", &include_flag], rules.compiler_flags].concat();
    let unit = index.parser(&path).arguments(&flags).parse();
    let unit = unit.with_context(|| format!("cannot parse {}", path.display()))?;
    // Clang recovers from an error by guessing `int`, which would describe the wrong ABI.
    if let Some(error) = unit.get_diagnostics().iter().find(|d| d.get_severity() >= Severity::Error)
    {
        bail!("{error}");
    }
    Ok(unit)
}

pub struct Header<'u> {
    declarations: HashMap<String, Entity<'u>>,
    /// In the order of the source.
    pub enumerators: Vec<Entity<'u>>,
}

impl<'u> Header<'u> {
    pub fn new(unit: &'u TranslationUnit<'u>) -> Self {
        let mut header = Self { declarations: HashMap::new(), enumerators: Vec::new() };
        unit.get_entity().visit_children(|entity, _| {
            use EntityKind::*;
            let kind = entity.get_kind();
            if matches!(kind, FunctionDecl | TypedefDecl | StructDecl | EnumConstantDecl) {
                header.declarations.insert(name(entity), entity);
            }
            match kind {
                LinkageSpec | UnexposedDecl | EnumDecl => return EntityVisitResult::Recurse,
                EnumConstantDecl => header.enumerators.push(entity),
                _ => {}
            }
            EntityVisitResult::Continue
        });
        header
    }

    pub fn get(&self, name: &str) -> Result<Entity<'u>> {
        self.declarations.get(name).copied().with_context(|| format!("{name} is not declared"))
    }
}

pub fn name(entity: Entity) -> String {
    entity.get_name().unwrap_or_default()
}

/// The 32 bits that an enumerator is passed as.
pub fn value(enumerator: Entity) -> u32 {
    enumerator.get_enum_constant_value().expect("an enumerator has a value").1 as u32
}
