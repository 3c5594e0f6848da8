//! The executor gives up what it does not need, so that an escape from the sandbox finds little.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use actiond_config::settings::Settings;
use actiond_config::{files, loader};
use actiond_secrets::{GRANT_KEY, SecretFolder, Secrets};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::error::{Result, ServiceError};

/// What name lookup, TLS roots and the runtime read.
const SYSTEM: [&str; 9] = [
    "/etc",
    "/usr",
    "/lib",
    "/lib64",
    "/run/systemd/resolve",
    "/proc/self",
    "/sys/fs/cgroup",
    "/sys/devices/system/cpu",
    "/dev/urandom",
];

/// Each may be a link out of `/etc`, as with NetworkManager, resolvconf and WSL.
const RESOLVER_FILES: [&str; 3] = ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"];

/// Each names certificates to trust.
const TRUST_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "OTEL_EXPORTER_OTLP_CERTIFICATE", "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE"];

/// How far Landlock is enforced, and whether new privileges are barred.
type Restricted = std::result::Result<(&'static str, bool), Box<dyn std::error::Error + Send + Sync>>;

/// Call it before any thread starts: a thread inherits these limits only from the one that makes it.
pub fn executor(config: &Path) -> Result<()> {
    let settings = Arc::new(loader::read_settings(config)?.0);
    let root = loader::root_of(config);
    // A core file would hold every credential.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })
        .map_err(|error| ServiceError::Confinement(error.into()))?;
    let cache = crate::sandbox::cache_folder(root);
    // A folder can be granted only if it exists. If it cannot be made, the cache is simply off.
    _ = files::create_folder(&cache, 0o700);
    let paths = settings.executor.confine.then(|| (readable(config, &settings), cache));
    let (landlock, no_new_privileges) = restrict(paths).map_err(ServiceError::Confinement)?;
    tracing::info!(landlock, no_new_privileges, core_dumps = false, "confined");
    Ok(())
}

fn readable(config: &Path, settings: &Arc<Settings>) -> Vec<PathBuf> {
    let root = loader::root_of(config);
    // Editors replace a file, so its folder is what must be granted; but never one that holds the store.
    let shares_with_gate = settings.gate.executor_listen.is_some() && Path::new(&settings.gate.store).is_relative();
    let own = if shares_with_gate { config } else { files::folder_of(config) };
    let named = settings.executor.read_paths.iter().chain(&settings.executor.ca_file).map(|path| root.join(path));
    let trusted = TRUST_VARIABLES.into_iter().filter_map(std::env::var_os);
    ([own.into(), root.join("handlers"), SecretFolder::of(root).path().into()].into_iter())
        .chain(SYSTEM.map(PathBuf::from))
        .chain(named)
        .chain(secret_and_key_files(root, settings))
        .chain(RESOLVER_FILES.into_iter().filter_map(|file| target_of_link(Path::new(file), root)))
        .chain(settings.upstreams.values().filter_map(|upstream| upstream.ca_file.clone()))
        .chain(settings.upstreams.values().filter_map(|upstream| upstream.client_cert.clone()))
        .chain(trusted.flat_map(|paths| std::env::split_paths(&paths).collect::<Vec<_>>()))
        .collect()
}

/// A mount replaces its file, so the folder is granted, unless that would also give away what is the gate's.
fn secret_and_key_files(root: &Path, settings: &Arc<Settings>) -> Vec<PathBuf> {
    let holds_key = Secrets::under(SecretFolder::of(root), settings.clone()).for_executor().holds_signing_key();
    let own = settings.sources_of(settings.executor_secrets().chain(holds_key.then_some(GRANT_KEY)));
    let mut gates = settings.sources_of(settings.gate_secrets());
    gates.retain(|source| !own.iter().any(|it| it.mounted_file() == source.mounted_file()));
    let installation = Path::new(".").join(root);
    let guarded = gates.iter().filter_map(|source| source.mounted_file()).chain([installation.as_path()]);
    let guarded: Vec<_> = guarded.flat_map(Path::canonicalize).collect();
    let grant = |file: &Path| {
        let is_apart = |folder: &PathBuf| !guarded.iter().any(|path| path.starts_with(folder));
        files::folder_of(file).canonicalize().ok().filter(is_apart).unwrap_or_else(|| {
            tracing::warn!(
                file = %file.display(),
                "if this file is replaced, the executor needs a restart; \
                 give it a folder apart from the gate's files"
            );
            file.into()
        })
    };
    let authorities = own.iter().filter_map(|source| source.vault.as_ref()?.ca_file.clone());
    let trusted_keys: Vec<_> = settings.trust.iter().flat_map(|trust| &trust.keys).map(|key| root.join(key)).collect();
    let files = own.iter().filter_map(|source| source.mounted_file()).chain(trusted_keys.iter().map(PathBuf::as_path));
    files.map(grant).chain(authorities).collect()
}

/// A network manager replaces its file, so the folder is granted, unless much else could be in it.
fn target_of_link(link: &Path, root: &Path) -> Option<PathBuf> {
    let target = link.canonicalize().ok()?;
    let folder = target.parent()?;
    let root = Path::new(".").join(root).canonicalize().ok()?;
    let is_wide = folder.components().count() <= 2 || root.starts_with(folder);
    Some(if is_wide { target } else { folder.into() })
}

#[cfg(target_os = "linux")]
fn restrict(paths: Option<(Vec<PathBuf>, PathBuf)>) -> Restricted {
    use landlock::{
        ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
        path_beneath_rules,
    };
    use rustix::process::{DumpableBehavior, set_dumpable_behavior};

    // This also keeps other processes of this user out of its memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let Some((readable, cache)) = paths else { return Ok(("off", false)) };
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let all = AccessFs::from_all(ABI::V6);
    let status =
        (Ruleset::default().handle_access(all)?.handle_access(AccessNet::BindTcp)?.scope(Scope::Signal)?.create()?)
            .add_rules(path_beneath_rules(readable, read))?
            .add_rules(path_beneath_rules([cache], all & !AccessFs::Execute))?
            .restrict_self()?;
    let landlock = match status.ruleset {
        RulesetStatus::FullyEnforced => "full",
        RulesetStatus::PartiallyEnforced => "partial: this kernel has an older Landlock",
        RulesetStatus::NotEnforced => "none: this kernel has no Landlock",
    };
    Ok((landlock, status.no_new_privs))
}

#[cfg(not(target_os = "linux"))]
fn restrict(_: Option<(Vec<PathBuf>, PathBuf)>) -> Restricted {
    Ok(("none: it needs Linux", false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolver_file_is_followed_to_its_folder_but_never_to_one_that_holds_the_installation() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().canonicalize().unwrap().join(path);
        for folder in ["run/manager", "site"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        for (link, target, granted) in
            [("a", "run/manager/resolv.conf", "run/manager"), ("b", "resolv.conf", "resolv.conf")]
        {
            std::fs::write(at(target), "").unwrap();
            std::os::unix::fs::symlink(target, at(link)).unwrap();
            assert_eq!(target_of_link(&at(link), &at("site")), Some(at(granted)));
        }
    }
}
