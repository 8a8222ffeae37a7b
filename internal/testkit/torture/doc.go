// Package torture has tests only. They put several Lockers on real servers under random faults within the guarantee.
//
// Each runs for QUORLOCK_TORTURE, such as 20m, and at least until each kind of fault has had its turn.
// QUORLOCK_TORTURE_SEED repeats the choices of an earlier run.
package torture
