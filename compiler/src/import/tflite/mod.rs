//! Imports TensorFlow Lite models.

mod flatbuffer;
mod names;
mod operators;
mod schema;

use std::rc::Rc;

use self::flatbuffer::Table;
use self::schema::{Operator, Subgraph};
use super::Imported;
use crate::error::{Refusal, refuse};
use crate::graph::{Graph, Op, Origin, Port, Tensor, TensorId, Type};
use crate::{Error, Options};

pub fn is_tflite(file: &[u8]) -> bool {
    file.get(4..8) == Some(b"TFL3")
}

pub fn import(file: &[u8], options: &Options) -> Result<Imported, Error> {
    let subgraphs = schema::read(file)?;
    let main = subgraphs.first().ok_or_else(|| Error::Damaged("it has no graph".into()))?;
    let mut importer =
        Importer { main, graph: Graph::default(), values: vec![None; main.tensors.len()] };
    let mut obstacles = Vec::new();

    let names: Vec<_> =
        main.inputs.iter().map(|&index| main.tensors[index].name.as_str()).collect();
    super::check_shape_names(&names, options)?;
    for (&index, name) in main.inputs.iter().zip(names) {
        let declared: Vec<_> =
            main.tensors[index].shape.iter().map(|&dim| dim.try_into().ok()).collect();
        let shape = super::input_shape(name, &declared, options)?;
        obstacles.extend(
            importer.attempt("input", Some(index), |importer| importer.add_input(index, &shape)),
        );
    }
    for operator in &main.operators {
        let first_output = operator.outputs.first().copied();
        if let Some(obstacle) = importer
            .attempt(&operator.name, first_output, |importer| importer.add_operator(operator))
        {
            obstacles.push(obstacle);
            importer.assume_stored(&operator.outputs);
        }
    }
    for &index in &main.outputs {
        let obstacle =
            importer.attempt("output", Some(index), |importer| importer.add_output(index));
        obstacles.extend(obstacle.filter(|_| obstacles.is_empty()));
    }
    Ok(Imported { graph: importer.graph, obstacles })
}

struct Importer<'a> {
    main: &'a Subgraph<'a>,
    graph: Graph,
    /// What each of the model's tensors has become.
    values: Vec<Option<TensorId>>,
}

impl Importer<'_> {
    fn attempt(
        &mut self,
        operator: &str,
        tensor: Option<usize>,
        step: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Option<crate::Obstacle> {
        let name = tensor.map(|index| self.main.tensors[index].name.clone()).unwrap_or_default();
        self.graph.origin = Rc::new(Origin { operator: operator.to_owned(), name });
        step(self).err().map(|refusal| self.graph.origin.obstacle(refusal))
    }

    fn add_input(&mut self, index: usize, shape: &[usize]) -> Result<(), Refusal> {
        let stored = &self.main.tensors[index];
        let tensor = self.graph.add(Tensor::new(&stored.name, stored.ty()?, shape))?;
        self.values[index] = Some(tensor);
        self.graph.inputs.push(Port { name: stored.name.clone(), tensor });
        Ok(())
    }

    fn add_output(&mut self, index: usize) -> Result<(), Refusal> {
        let tensor = self.value(index)?;
        self.graph.outputs.push(Port { name: self.main.tensors[index].name.clone(), tensor });
        Ok(())
    }

    fn add_operator(&mut self, operator: &Operator<'_>) -> Result<(), Refusal> {
        let Some(convert) = operators::converter(&operator.name) else {
            refuse!("the operator is not supported");
        };
        let inputs =
            operator.inputs.iter().map(|index| index.map(|index| self.value(index)).transpose());
        let inputs = inputs.collect::<Result<_, _>>()?;
        let types = operator.outputs.iter().map(|&index| self.main.tensors[index].ty());
        let output_types = types.collect::<Result<_, _>>()?;
        let mut site =
            Site { graph: &mut self.graph, inputs, output_types, options: operator.options };
        let results = convert(&mut site)?;
        for (&index, result) in operator.outputs.iter().zip(results) {
            self.values[index] = Some(result);
        }
        Ok(())
    }

    /// Takes the stored shapes for the outputs of a refused operator, so that later ones can be checked.
    fn assume_stored(&mut self, outputs: &[usize]) {
        for &index in outputs {
            self.values[index] =
                self.main.tensors[index].to_tensor().and_then(|tensor| self.graph.add(tensor)).ok();
        }
    }

    fn value(&mut self, index: usize) -> Result<TensorId, Refusal> {
        if let Some(known) = self.values[index] {
            return Ok(known);
        }
        let tensor = self.main.tensors[index].to_tensor()?;
        if tensor.data.is_none() && !tensor.shape.contains(&0) {
            refuse!("nothing gives {tensor} a value before it is used");
        }
        Ok(*self.values[index].insert(self.graph.add(tensor)?))
    }
}

/// One operator of the model, as its converter sees it.
struct Site<'a> {
    graph: &'a mut Graph,
    inputs: Vec<Option<TensorId>>,
    output_types: Vec<Type>,
    options: Table<'a>,
}

impl Site<'_> {
    fn optional(&self, index: usize) -> Option<TensorId> {
        self.inputs.get(index).copied().flatten()
    }

    fn input(&self, index: usize) -> Result<TensorId, Refusal> {
        self.optional(index).ok_or_else(|| Refusal(format!("its input {index} is missing")))
    }

    /// Adds the node that gives the operator's one output, with the type that the model stores.
    fn finish(&mut self, op: Op, inputs: &[TensorId]) -> Result<Vec<TensorId>, Refusal> {
        let ty =
            self.output_types.first().cloned().ok_or_else(|| Refusal("it has no output".into()))?;
        self.graph.apply_all(op, inputs, Some(ty))
    }
}
