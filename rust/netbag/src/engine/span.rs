//! Slices with a layout that two libraries can agree on.

use std::marker::PhantomData;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Span<'a, T>(*const T, usize, PhantomData<&'a [T]>);

#[repr(C)]
pub struct SpanMut<'a, T>(*mut T, usize, PhantomData<&'a mut [T]>);

impl<'a, T> Span<'a, T> {
    pub fn of(slice: &'a [T]) -> Self {
        Self(slice.as_ptr(), slice.len(), PhantomData)
    }

    pub fn get(&self) -> &'a [T] {
        // SAFETY: the parts came from a slice that is still borrowed.
        unsafe { std::slice::from_raw_parts(self.0, self.1) }
    }
}

impl<'a, T> SpanMut<'a, T> {
    pub fn of(slice: &'a mut [T]) -> Self {
        Self(slice.as_mut_ptr(), slice.len(), PhantomData)
    }

    pub fn get(&mut self) -> &mut [T] {
        // SAFETY: the parts came from a slice that is still borrowed, by this alone.
        unsafe { std::slice::from_raw_parts_mut(self.0, self.1) }
    }
}
