//! The socket at which any user may ask to be profiled.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::UnixListener;

pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    pub fn bind(path: &Path) -> Result<Self> {
        let shown = path.display();
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
            ensure!(
                UnixStream::connect(path).is_err(),
                "another ktaud serves on {shown}: stop it, or choose another --socket"
            );
            // A daemon that was killed has left it.
            let _ = fs::remove_file(path);
        }
        let bind = || {
            if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
                DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
            }
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
        };
        let listener = bind()
            .with_context(|| format!("cannot listen on {shown} (--socket names the place)"))?;
        Ok(Self { listener, path: path.to_owned() })
    }

    /// A stream that does not block. It may be cancelled at any point.
    pub async fn accept(&self) -> UnixStream {
        loop {
            match self.listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => return stream,
                // Out of descriptors or memory, until some client leaves.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
