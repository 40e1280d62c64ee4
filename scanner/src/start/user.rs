//! Who a Linux container runs as, and what that user may do.

use super::container::{Container, Lookup};
use super::view::Node;
use super::{Content, Stop, not_known};
use crate::report::Obstacle;

/// The default is root.
#[derive(Default)]
pub(super) struct User {
    id: u32,
    /// As `USER` has it, if it does.
    group: Option<u32>,
    /// For messages.
    pub(super) name: String,
}

#[derive(Clone, Copy)]
pub(super) enum Permission {
    Read = 4,
    Execute = 1,
}

impl<'a> Container<'a> {
    /// `spec` is `USER` or `USER:GROUP`. A name must be in the image's lists, even `root`. A number need not.
    pub(super) fn become_user(&mut self, spec: &str) -> Result<(), Stop> {
        let (user, group) = spec.split_once(':').unwrap_or((spec, ""));
        let id = if user.is_empty() { 0 } else { self.id_of(user, "/etc/passwd")? };
        let group = match self.id_of(group, "/etc/group") {
            // The kubelet passes on only the user.
            Err(Stop::Fails(..)) if self.launch.is_pod => None,
            id => Some(id?).filter(|_| !group.is_empty()),
        };
        self.user = User { id, group, name: if user.is_empty() { "root" } else { user }.into() };
        Ok(())
    }

    fn id_of(&self, name: &str, file: &'static str) -> Result<u32, Stop> {
        if name.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(name.parse().unwrap_or(0));
        }
        match self.accounts(file)?.iter().find(|fields| fields[0] == name) {
            Some(fields) => Ok(number(fields, 2)),
            None => self.fail(Obstacle::AccountMissing { name: name.into(), file }),
        }
    }

    /// The fields of each line. The runtime reads them as root.
    fn accounts(&self, file: &str) -> Result<Vec<Vec<&'a str>>, Stop> {
        match self.resolve_with(file, &|_| Ok(true))? {
            Lookup::Found(Node { content: Content::Text(text), .. }) => {
                self.view.spend(text.len() / 256)?;
                Ok(text.lines().map(|line| line.trim().split(':').collect()).collect())
            }
            Lookup::Found(_) => not_known(format!("{file} was not read")),
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn may(&self, permission: Permission, node: &Node<'_>) -> Result<bool, Stop> {
        let [owner, group, other] = [6, 3, 0].map(|shift| (node.entry.mode >> shift) & permission as u16 != 0);
        if self.user.id == 0 {
            return Ok(node.is_folder() || matches!(permission, Permission::Read) || owner || group || other);
        }
        if node.entry.user == self.user.id {
            return Ok(owner);
        }
        // The lists are read only where they matter, which often spares the base. Runtimes differ on a user's further
        // groups, so a group can only add to what others may do.
        Ok(other || (group && self.is_in_group(node.entry.group)?))
    }

    fn is_in_group(&self, id: u32) -> Result<bool, Stop> {
        if self.user.group == Some(id) || self.launch.groups.contains(&id) {
            return Ok(true);
        }
        let users = self.accounts("/etc/passwd")?;
        let own = users.iter().find(|fields| fields.len() > 2 && number(fields, 2) == self.user.id);
        if (self.user.group.is_none() || self.launch.is_pod) && own.map_or(0, |fields| number(fields, 3)) == id {
            return Ok(true);
        }
        let Some(own) = own else { return Ok(false) };
        let has_member =
            |fields: &Vec<&str>| fields.get(3).is_some_and(|list| list.split(',').any(|name| name == own[0]));
        Ok(self.accounts("/etc/group")?.iter().any(|fields| number(fields, 2) == id && has_member(fields)))
    }
}

fn number(fields: &[&str], index: usize) -> u32 {
    fields.get(index).and_then(|field| field.parse().ok()).unwrap_or(0)
}
