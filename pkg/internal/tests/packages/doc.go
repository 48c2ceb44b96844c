// Package packages tests what make release builds, as a user without the source gets it.
package packages
