//! Drives each language's own tools. Those that a project pins are installed inside it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::error::{Result, ToolError, cannot};
use crate::project::Language;

const RUST_TARGET: &str = "wasm32-wasip2";
const OUTPUT: &str = "build/handler.wasm";

/// Compiles the project in `folder`, which is absolute, and returns where its component is.
pub fn build(language: Language, folder: &Path, announce: &dyn Fn(&str)) -> Result<PathBuf> {
    let project = Project { folder, announce };
    std::fs::create_dir_all(folder.join("build")).map_err(cannot("write in", folder))?;
    match language {
        Language::Rust => return project.rust(),
        Language::Js | Language::Ts => project.script(language)?,
        Language::Python => project.python()?,
        Language::C => project.c()?,
        Language::Go => project.go()?,
    }
    Ok(folder.join(OUTPUT))
}

struct Project<'a> {
    folder: &'a Path,
    announce: &'a dyn Fn(&str),
}

impl Project<'_> {
    fn rust(&self) -> Result<PathBuf> {
        let library = read(&mut self.command("rustc", &format!("--print target-libdir --target {RUST_TARGET}")))?;
        if !Path::new(library.trim()).is_dir() {
            return Err(ToolError::NoRustTarget(RUST_TARGET).into());
        }
        let arguments = format!("build --release --target {RUST_TARGET} --message-format json-render-diagnostics");
        let report = read(&mut self.command("cargo", &arguments))?;
        // Cargo says where the file is, whatever the crate's name and target folder.
        let mut messages = report.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let component = messages.find_map(|message| {
            let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
            files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
        });
        Ok(component.ok_or(ToolError::NoComponent)?)
    }

    fn script(&self, language: Language) -> Result<()> {
        let jco = self.node_tool("jco")?;
        if language == Language::Ts {
            // jco strips types without checking them.
            self.run(&mut self.command(self.node_tool("tsc")?, ""))?;
        }
        let source = language.source().0;
        self.run(
            &mut self.command(jco, &format!("componentize {source} --bundle --wit wit -d fetch-event -o {OUTPUT}")),
        )
    }

    fn python(&self) -> Result<()> {
        let tool = self.python_tool("componentize-py")?;
        // The bindings are for editors and mypy. The tool does not write over old ones.
        _ = std::fs::remove_dir_all(self.folder.join("build/bindings"));
        self.run(&mut self.command(&tool, "-q -d wit -w handler bindings build/bindings"))?;
        let arguments = format!("-q -d wit -w handler componentize handler -p . -p vendor -o {OUTPUT}");
        self.run(self.command(&tool, &arguments).env("VIRTUAL_ENV", self.folder.join(".venv")))
    }

    fn c(&self) -> Result<()> {
        let zig = self.python_tool("python-zig")?;
        let jco = self.node_tool("jco")?;
        let mut sources = Vec::new();
        for folder in [".", "vendor"] {
            for entry in self.folder.join(folder).read_dir().map_err(cannot("read", folder))? {
                sources.push(Path::new(folder).join(entry.map_err(cannot("read", folder))?.file_name()));
            }
        }
        sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
        sources.sort();
        let flags = "cc -target wasm32-wasi -mexec-model=reactor -Os -s -Wall -Wextra -Ivendor -o build/core.wasm";
        self.run(self.command(zig, flags).args(sources))?;
        self.wrap_core_module(&jco)
    }

    fn go(&self) -> Result<()> {
        read(&mut self.command("go", "version"))?;
        let jco = self.node_tool("jco")?;
        let mut go = self.command("go", "build -buildmode=c-shared -trimpath -buildvcs=false -o build/core.wasm");
        // The helper gets memory beside Go's heap from the runtime's own `sbrk`.
        go.args(["-ldflags=-s -w -checklinkname=0", "."]).env("GOOS", "wasip1").env("GOARCH", "wasm");
        self.run(&mut go)?;
        self.wrap_core_module(&jco)
    }

    fn wrap_core_module(&self, jco: &Path) -> Result<()> {
        self.run(&mut self.command(jco, "embed build/core.wasm --wit wit -o build/typed.wasm"))?;
        self.run(&mut self.command(jco, &format!("new build/typed.wasm --wasi-reactor -o {OUTPUT}")))
    }

    fn node_tool(&self, name: &str) -> Result<PathBuf> {
        read(&mut self.command("node", "--version"))?;
        let tool = self.folder.join("node_modules/.bin").join(name);
        if !tool.exists() {
            let verb = if self.folder.join("package-lock.json").exists() { "ci" } else { "install" };
            self.run(&mut self.command("npm", &format!("{verb} --include=dev --no-audit --no-fund")))?;
        }
        installed(tool, "package.json")
    }

    fn python_tool(&self, name: &str) -> Result<PathBuf> {
        let tool = self.folder.join(".venv/bin").join(name);
        let pip = self.folder.join(".venv/bin/pip");
        if !tool.exists() {
            if !pip.exists() {
                self.run(&mut self.command("python3", "-m venv .venv"))
                    .map_err(|cause| ToolError::NoVenv(cause.into()))?;
            }
            self.run(&mut self.command(pip, "install --quiet --requirement requirements.txt"))?;
        }
        installed(tool, "requirements.txt")
    }

    /// Standard output is kept for our own result, so a tool's goes to standard error.
    fn run(&self, command: &mut Command) -> Result<()> {
        let arguments: Vec<_> = command.get_args().map(|argument| argument.to_string_lossy()).collect();
        (self.announce)(&format!("{} {}", name_of(command), arguments.join(" ")));
        read(command.stdout(io::stderr())).map(drop)
    }

    fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(arguments.split_whitespace())
            .current_dir(self.folder)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit());
        command
    }
}

fn installed(tool: PathBuf, list: &'static str) -> Result<PathBuf> {
    if tool.exists() { Ok(tool) } else { Err(ToolError::NotListed { tool, list }.into()) }
}

fn read(command: &mut Command) -> Result<String> {
    let name = name_of(command);
    let output = command.output().map_err(|error| match (error.kind(), installer(&name)) {
        (ErrorKind::NotFound, Some(installer)) => ToolError::Missing { name: name.clone(), installer }.into(),
        _ => cannot("run", command.get_program())(error),
    })?;
    if !output.status.success() {
        return Err(ToolError::Failed { name, status: output.status }.into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn name_of(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into()
}

fn installer(program: &str) -> Option<&'static str> {
    Some(match (program, cfg!(target_os = "macos")) {
        ("cargo" | "rustc", _) => "curl -sSf https://sh.rustup.rs | sh -s -- --target wasm32-wasip2",
        ("node" | "npm", true) => "brew install node",
        ("node" | "npm", false) => "sudo apt install nodejs npm (it must be Node 20.19 or later)",
        ("go", true) => "brew install go",
        ("go", false) => "the installer at https://go.dev/dl (it must be Go 1.26 or later)",
        ("python3", true) => "brew install python",
        ("python3", false) => "sudo apt install python3 python3-venv",
        _ => return None,
    })
}
