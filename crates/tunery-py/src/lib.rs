//! Python bindings of Tunery, as the private module `tunery._native`.

mod space;
mod value;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    space::register(module)?;
    Ok(())
}
