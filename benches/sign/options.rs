//! The command line.

use std::path::PathBuf;
use std::{env, fs};

use crate::Result;
use crate::sections::{self, Section};

#[derive(Default)]
pub struct Options {
    pub sections: Vec<Section>,
    filters: Vec<String>,
    /// Another build of the module, which replaces the baselines.
    pub against: Option<PathBuf>,
    pub quick: bool,
    tenfold: bool,
    pub write: bool,
}

fn format_usage() -> String {
    format!(
        "usage: make bench ARGS='[OPTION...] [SECTION...] [PART-OF-A-CASE-NAME...]'\n\
         sections: {}\n\
         --against FILE  time another build of the module in place of the baselines\n\
         --quick         few rounds, and a fiftieth of the users\n\
         --tenfold       ten times the users\n\
         --write         put the figures and the chart in docs/",
        sections::ALL.map(|(name, _)| name).join(" ")
    )
}

impl Options {
    pub fn parse() -> Result<Self> {
        let (mut options, mut arguments) = (Self::default(), env::args().skip(1));
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--bench" => {}
                "--against" => {
                    let file = arguments.next().ok_or_else(format_usage)?;
                    let path =
                        fs::canonicalize(&file).map_err(|error| format!("{file}: {error}"))?;
                    options.against = Some(path);
                }
                "--quick" => options.quick = true,
                "--tenfold" => options.tenfold = true,
                "--write" => options.write = true,
                _ if argument.starts_with('-') => return Err(format_usage().into()),
                _ => match sections::ALL.iter().find(|(name, _)| *name == argument) {
                    Some(section) => options.sections.push(*section),
                    None => options.filters.push(argument),
                },
            }
        }
        let compares = options.against.is_some();
        if options.write && (compares || options.quick || options.tenfold) {
            return Err("--write cannot be combined with --against, --quick or --tenfold".into());
        }
        if options.sections.is_empty() {
            options.sections = sections::ALL.into();
            options.sections.retain(|(name, _)| !compares || sections::COMPARED.contains(name));
        }
        if compares && options.sections.iter().any(|(name, _)| !sections::COMPARED.contains(name)) {
            return Err(format!("--against takes only {}", sections::COMPARED.join(", ")).into());
        }
        Ok(options)
    }

    pub fn is_selected(&self, case: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|part| case.contains(part))
    }

    /// Scales `default_count` for `--quick` and `--tenfold`.
    pub fn scale_user_count(&self, default_count: u32) -> u32 {
        default_count / if self.quick { 50 } else { 1 } * if self.tenfold { 10 } else { 1 }
    }
}
