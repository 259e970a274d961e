//! The `pNext` chain that changes a command list's arguments.

use std::ffi::c_void;
use std::marker::PhantomPinned;
use std::pin::Pin;
use std::ptr;

use super::abi::{self, MutableArgument, MutableCommands, Strides};
use super::commands::List;
use super::error::Failure;

/// The driver follows no longer chain. An argument's strides count as one of them.
const MOST_STRUCTURES: usize = 20;

/// A new place for an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub argument: u32,
    pub address: *mut u8,
    /// In elements, innermost first. With none, the driver takes the tensor to be dense again.
    pub strides: Option<[u32; 5]>,
}

/// Room for the longest chain. It points into itself, and the driver is shown it where it lies.
#[derive(Default)]
pub struct Chain {
    head: MutableCommands,
    links: [Link; MOST_STRUCTURES],
    _pinned: PhantomPinned,
}

#[derive(Clone, Copy, Default)]
struct Link {
    argument: MutableArgument,
    strides: Option<Strides>,
}

impl Chain {
    /// Applies `changes` to the list's `command` in as few calls as the driver allows, and closes
    /// the list again. With no changes it makes no call.
    pub fn apply(
        self: Pin<&mut Self>,
        list: &List,
        command: u64,
        changes: impl Iterator<Item = Change>,
    ) -> Result<(), Failure> {
        // SAFETY: nothing below moves the chain.
        let chain = unsafe { self.get_unchecked_mut() };
        let device = &list.object.context.device;
        let mut blank = MutableArgument { command, ..Default::default() };
        if device.api < abi::RENUMBERED_IN {
            blank.head.stype = abi::OLD_MUTABLE_ARGUMENT;
        }
        let (mut links, mut structures) = (0, 0);
        for Change { argument: index, address, strides } in changes {
            let needed = 1 + usize::from(strides.is_some());
            if structures + needed > MOST_STRUCTURES {
                chain.send(list, links)?;
                (links, structures) = (0, 0);
            }
            chain.links[links] = Link {
                argument: MutableArgument { index, value: address.cast(), ..blank },
                strides: strides.map(|elements| Strides { elements, ..Default::default() }),
            };
            (links, structures) = (links + 1, structures + needed);
        }
        if links == 0 {
            return Ok(());
        }
        chain.send(list, links)?;
        // SAFETY: the list is live, and is not running.
        unsafe { device.core.close_list(list.object.handle) }
    }

    /// Joins the first `count` links, last to first, and hands them over.
    fn send(&mut self, list: &List, count: usize) -> Result<(), Failure> {
        let mut next: *const c_void = ptr::null();
        for Link { argument, strides } in self.links[..count].iter_mut().rev() {
            if let Some(strides) = strides {
                strides.head.next = next;
                next = ptr::from_ref(strides).cast();
            }
            argument.head.next = next;
            next = ptr::from_ref(argument).cast();
        }
        self.head.head.next = next;
        // SAFETY: the list is live and is not running, and every link lies in `self`.
        unsafe { list.object.context.device.core.update_commands(list.object.handle, &self.head) }
    }
}
