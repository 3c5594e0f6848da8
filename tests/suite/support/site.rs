//! An installation in a temporary folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use actiond_core::digest::Digest;

use super::{Gate, Upstream};

/// The credential of upstream `api`. Its punctuation changes under every encoding.
pub const SECRET: &str = "sk_test_4eC39/HqLy+jWDar=jtT1?zdp7dc";

pub struct Site {
    folder: tempfile::TempDir,
    /// Kept alive, or another test could take its port.
    _api: Option<Upstream>,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    pub fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), _api: None }
    }

    /// Has agents `bot` and `rival`; approvers `lead` and `deputy` (group `finance`), `oncall` (group
    /// `ops`) and the read-only `auditor`, each with its own name as token; upstream `api`; and no actions.
    pub fn new(api: &Upstream) -> Self {
        let site = Self { _api: Some(api.clone()), ..Self::empty() };
        let holder = |table, name, rest| format!("[{table}.{name}]\ntoken_sha256 = '{}'\n{rest}\n", Digest::of(name));
        let settings = [
            "[gate]\nagent_listen = '127.0.0.1:0'\nreview_listen = '127.0.0.1:0'\n[limits]\n".into(),
            holder("agents", "bot", ""),
            holder("agents", "rival", ""),
            holder("approvers", "lead", "groups = ['finance']"),
            holder("approvers", "deputy", "groups = ['finance']"),
            holder("approvers", "oncall", "groups = ['ops']"),
            holder("approvers", "auditor", "read_only = true"),
            format!("[upstreams.api]\nurl = '{}'\nauth = {{ kind = 'bearer', secret = 'api_key' }}\n", api.url),
        ];
        site.write("actiond.toml", settings.concat()).write("policy.toml", "");
        site.write("secrets/grant_key", "07".repeat(32)).write("secrets/api_key", format!("{SECRET}\n"));
        site.share_compile_cache();
        site.choose_store();
        site
    }

    /// Adds the bundled refund action and its policy, with `api` as Stripe.
    pub fn with_refunds(api: &Upstream) -> Self {
        let site = Self::new(api);
        let bundled = |file: &str| fs::read(super::repository().join("handlers-wasm").join(file)).unwrap();
        site.write("handlers/refund.toml", bundled("bundled/billing.refund.issue/manifest.toml"));
        site.write("handlers/refund.wasm", bundled("dist/refund.wasm"));
        site.write("policy.toml", bundled("bundled/billing.refund.issue/policy.toml"));
        site.replace("actiond.toml", "[upstreams.api]", "[upstreams.stripe]\nidempotency_header = 'Idempotency-Key'");
        site
    }

    /// Puts the refund action of 0.1.0 in place, which can be proposed with no executor and no upstream.
    pub fn without_refund_facts(&self) -> &Self {
        fs::remove_file(self.path("handlers/refund.toml")).unwrap();
        for file in super::repository().join("tests/fixtures/0.1.0/handlers").read_dir().unwrap().map(Result::unwrap) {
            self.write(&format!("handlers/{}", file.file_name().display()), fs::read(file.path()).unwrap());
        }
        self
    }

    /// Adds the settings, policy and handlers of a folder in `examples`, with `url` in place of `example_url`.
    pub fn add_example(&self, name: &str, example_url: &str, url: &str) -> &Self {
        let example = super::repository().join("examples").join(name);
        let read = |file: &str| fs::read_to_string(example.join(file)).unwrap();
        for file in example.join("handlers").read_dir().unwrap() {
            let file = format!("handlers/{}", file.unwrap().file_name().display());
            self.write(&file, read(&file));
        }
        self.append("actiond.toml", &read("actiond.toml").replace(example_url, url));
        self.write("policy.toml", read("policy.toml"))
    }

    /// So that each component is compiled once for the whole suite.
    pub fn share_compile_cache(&self) {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-cache");
        _ = std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).create(&cache);
        fs::create_dir_all(self.path("state")).unwrap();
        std::os::unix::fs::symlink(cache, self.path("state/cache")).unwrap();
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), bytes).unwrap();
        self
    }

    pub fn append(&self, file: &str, text: &str) -> &Self {
        self.write(file, format!("{}\n{text}\n", self.read(file)))
    }

    #[track_caller]
    pub fn replace(&self, file: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(file).contains(old), "{file} has no `{old}`");
        self.write(file, self.read(file).replacen(old, new, 1))
    }

    /// Adds lines to a table of the settings, such as `gate` or `upstreams.api`.
    #[track_caller]
    pub fn set(&self, table: &str, lines: &str) -> &Self {
        self.replace("actiond.toml", &format!("[{table}]"), &format!("[{table}]\n{lines}"))
    }

    /// Adds a policy rule. `rest` holds its other keys.
    pub fn rule(&self, name: &str, action: &str, decision: &str, rest: &str) -> &Self {
        self.append(
            "policy.toml",
            &format!("[[rule]]\nname = '{name}'\naction = '{action}'\ndecision = '{decision}'\n{rest}"),
        )
    }

    /// Installs an action with no code that policy allows.
    pub fn allowed_without_code(&self, action: &str, rest: &str) -> &Self {
        self.write(&format!("handlers/{action}.toml"), no_code(action, rest)).rule(action, action, "allow", "")
    }

    /// The binary, in this folder, with none of the developer's own settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_actiond"));
        command.args(args).current_dir(self.folder.path());
        for name in ["ACTIOND_CONFIG", "ACTIOND_URL", "ACTIOND_TOKEN", "ACTIOND_LOG", "CREDENTIALS_DIRECTORY"] {
            command.env_remove(name);
        }
        command.env("XDG_CACHE_HOME", self.path("user-cache"));
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args), "")
    }

    /// Makes the last key in `grant_key` the one that signs.
    pub fn promote_last_key(&self) {
        let keys = self.run(&["key", "list"]).success();
        self.run(&["key", "promote", &keys.lines().last().unwrap()[..16]]).success();
    }

    pub async fn serve(&self) -> Gate {
        Gate::start(self.command(&["serve", "--json"])).await
    }

    /// The SQLite file, as someone who can write it would open it. [`Site::sql`] serves either store.
    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/actiond.db")).unwrap()
    }
}

impl Output {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Standard output, once it is known to have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// All that it printed, once it is known to have failed without a panic.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!((1..=3).contains(&self.code), "exit {}: {}{}", self.code, self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

/// A manifest with no code that takes any parameters. `rest` holds further keys, then tables.
pub fn no_code(action: &str, rest: &str) -> String {
    format!(
        "action = '{action}'\ndescription = 'Sends its rules'\neffect = 'irreversible'\n\
         component = 'builtin:request'\nparams.type = 'object'\n{rest}"
    )
}

/// An egress rule for upstream `api`. `line` is a method and a path.
pub fn egress(line: &str, rest: &str) -> String {
    let (method, path) = line.split_once(' ').unwrap();
    format!("[[egress]]\nupstream = 'api'\nmethod = '{method}'\npath = \"{path}\"\n{rest}\n")
}
