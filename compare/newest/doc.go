// Package newest has only tests, of features of go-redis that the main module's older version lacks.
package newest
